"""Wrappers that keep released signatures working. Each is imported by its old path; see `memories.moved`."""
