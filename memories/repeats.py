# ruff: noqa
"""Moved to memories.curation.usage; import from there."""

from memories.curation.usage import count_repeat as count
from memories.curation.usage import repeat_totals as totals
from memories.curation.usage import PROPOSE_AFTER as PROPOSE_AFTER

__all__ = ["count", "totals", "PROPOSE_AFTER"]
