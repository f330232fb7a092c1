"""`mining.chores` as 0.1 released it."""

from mining.lessons.batches import BATCH
from mining.lessons.cues import Cues, NoteCues
from mining.lessons.enrichment import do, next_due
from mining.lessons.overviews import PLAYBOOK_CHANGES, PLAYBOOK_NOTES, Overview, Statement

__all__ = ["BATCH", "PLAYBOOK_CHANGES", "PLAYBOOK_NOTES", "Cues", "NoteCues", "Overview", "Statement", "do", "next_due"]
