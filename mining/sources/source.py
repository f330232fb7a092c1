"""Moved to `reader`, from where it should be imported."""

from mining.sources.reader import Source

__all__ = ["Source"]
