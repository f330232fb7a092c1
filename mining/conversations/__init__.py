"""The stored dialogue, and each session's state."""
