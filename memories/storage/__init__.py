"""The one write path: a note's file first, then its row."""
