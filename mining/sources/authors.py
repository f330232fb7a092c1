"""Moved to `turns`, from where it should be imported."""

from mining.sources.turns import MEMEM_MARK

__all__ = ["MEMEM_MARK"]
