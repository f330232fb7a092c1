"""Bringing in notes from other tools. A source is only ever read."""
