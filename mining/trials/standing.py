"""Whether the user gave a rule for good, or only for the task in hand."""

import re

from mining.lessons import evidence

_FOR_GOOD = re.compile(
    r"(?i)\b(?:always|never(?! mind)|ever|from now on|going forward|in (?:the )?future|every|whenever"
    r"|each (?:time|commit|change)|(?<!\bI )must|(?:a|the|one) rule"
    r"|remember|told you|(?:we|this (?:repo|project|codebase)) (?:only |do not |don['’]t )?uses?"
    r"|in this (?:repo|repository|project|codebase))\b"
    r"|以后|今后|从现在|一律|永远|总是|始终|每次|必须|禁止|从不|记住|规则|规矩|这个项目|本项目"
)
# These make a standing rule of each order in the same message.
_OPENS_RULES = re.compile(
    r"(?i)\brules\b[^.\n]*[:\n]|\brules (?:for|here|of|in this|to)\b|\b(?:from now on|going forward|remember)\b"
    r"|\b(?:ground|house|standing|project|my|our|some|few|these|two|three|four|five) rules\b"
    r"|以后|今后|从现在|记住|规则|规矩"
)
_FOR_NOW = re.compile(
    r"(?i)\b(?:for now|right now|yet|today|tonight|this (?:time|once|session|task|pr|turn)|until|maybe)\b"
    r"|[?？]|暂时|这次|今天|先别|先不"
)
# This takes back the "never" of another sentence too.
_ONLY_FOR_NOW = re.compile(
    r"(?i)\b(?:just|only) for (?:now|today|this (?:session|task|pr|time))\b|[仅只][限是]?(?:这次|今天)"
)
_QUOTED = re.compile(r"(?ms)^\s*```.*?(?:^\s*```|\Z)|^\s*>[^\n]*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


def is_standing(quote: str, message: str) -> bool:
    """Judge the quote's whole sentence, as it may have left out "for now". What was pasted is not said."""
    own_words = _QUOTED.sub("", message)
    if not evidence.holds(own_words, quote):
        return False
    sentences = _SENTENCE_END.split(own_words)
    said = " ".join([quote, *(each for each in sentences if evidence.holds(each, quote))])
    if _ONLY_FOR_NOW.search(own_words):
        return False
    return bool(_FOR_GOOD.search(said) or _OPENS_RULES.search(own_words)) and not _FOR_NOW.search(said)
