"""A note, and its bytes."""
