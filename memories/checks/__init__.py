"""What a call does, and whether that breaks a rule. Nothing here touches the database."""
