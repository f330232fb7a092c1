"""Each agent's hook events and replies."""
