# ruff: noqa
"""Moved to memories.curation.review; import from there."""

from memories.curation.review import inbox as inbox
from memories.curation.review import stated_at as stated_at
from memories.curation.review import settle as settle
from memories.services import rivals_of as rivals_of

__all__ = ["inbox", "stated_at", "settle", "rivals_of"]
