"""`mining.judgements` as 0.1 released it."""

from mining.lessons.decision import MAX_REPLACEMENTS
from mining.lessons.settlement import MAX_RELATED, Judgement, Settlement

__all__ = ["MAX_RELATED", "MAX_REPLACEMENTS", "Judgement", "Settlement"]
