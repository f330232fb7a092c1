"""Stored dialogue, each session's state, and hand-offs."""
