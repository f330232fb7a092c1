"""`mining.extraction` as 0.1 released it."""

from mining.lessons.drafting import NO_EVIDENCE, notes_from
from mining.lessons.extraction import Lesson, Lessons, extract, project_of
from mining.lessons.labels import short_list

__all__ = ["NO_EVIDENCE", "Lesson", "Lessons", "extract", "notes_from", "project_of", "short_list"]
