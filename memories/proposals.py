# ruff: noqa
"""Moved to memories.curation.review; import from there."""

from memories.curation.review import propose as propose
from memories.curation.review import withdraw as withdraw
from memories.curation.review import settle as settle
from memories.curation.review import undo_settling as undo_settling
from memories.queries import open_proposals as waiting
from memories.curation.review import proposed_memories as memories_of
from memories.models import ProposalKind as ProposalKind

__all__ = ["propose", "withdraw", "settle", "undo_settling", "waiting", "memories_of", "ProposalKind"]
