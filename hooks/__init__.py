"""All that faces Claude Code."""

# Kept here because the hook client, which imports no Django, compares it with the server's.
__version__ = "0.1.0"
