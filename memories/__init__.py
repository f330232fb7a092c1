"""Notes in the vault, their mirror in the database, and the one path that writes both."""
