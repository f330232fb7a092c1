"""Whether a call is one that a note is about. Nothing here touches a file or the database."""
