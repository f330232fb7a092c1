"""All that faces an agent: hooks, the MCP bridge, and the installer."""

# Kept here because the hook client, which imports no Django, compares it with the server's.
__version__ = "0.3.0"
