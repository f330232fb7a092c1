"""Dialogue into notes."""
