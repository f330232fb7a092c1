"""Connecting other agents: their hooks, their MCP server, and leave to read their sessions."""
