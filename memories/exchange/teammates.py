"""Sharing, under its earlier name."""

from memories.curation.rule_files import destinations, write

__all__ = ["destinations", "write"]
