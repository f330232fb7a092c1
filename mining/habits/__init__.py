"""Counting what recurs across a project's sessions, with no model."""
