"""What the user's own words say of a rule: that it holds for good, or that a call may break it this once."""

import re

from memories.checks.rules import Judgement
from memories.checks.steps import Step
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

# With one of these a sentence forbids, postpones, reports or wonders.
_NO_ORDER = re.compile(
    r"\b(?:not|dont|never|no|without|avoid|stop|unless|until|before|after|once|if|when|whenever|later|yet|i|we|me"
    r"|myself|(?<!you )can|will|would|should|might|does|did|was|used|says?|said|why|how|what|whether"
    r"|ask|approval|permission|manually)\b|n['’]t\b|['’]ll\b|[?\"“]"
)
_TAKEN_BACK = re.compile(r"\b(?:wait|hold (?:on|off)|not yet|never mind|scratch that)\b|\b(?:don['’]?t|do not)(?! \w)")
_POLITE = re.compile(r"\b(?:can|could|would|will) you (.*)")
_CLAUSE_END = re.compile(r"[,;—]| - |\b(?:and|then|so)\b")
# These neither narrow an order nor make it another one.
_FILLER = """
    a ahead all also anyway branch branches can changes do everything for go great good it just let lets now ok okay on
    please pls pr prs pull request run s squash sure thanks that the them these this time to into up yeah yep yes you
"""
_EDIT_ORDER = r"(?:please |now |just )*(?:edit|change|update|modify|fix|patch|delete|remove) (?:the file )?`?\S*"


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


def asks_for(prompt: str, judgement: Judgement, steps: list[Step]) -> bool:
    """Return whether the prompt plainly orders what a rule bans, as "merge it" does `gh pr merge`. In doubt, no.

    "Commit it" does not ask to skip the linter, so a rule that wants something of the call is never lifted.
    """
    own_words = _normalised(_QUOTED.sub("", prompt))
    ban = re.fullmatch(r"it (?:runs `(.+)`|changes (.+?))(?: on (\S+))?", _normalised(judgement.wrong))
    if not ban or _TAKEN_BACK.search(own_words):
        return False
    command, file, branch = ban.groups("")
    # What git does is said by its verb. "Install it" does not say with which program.
    action = re.sub(r"^(?:git|gh \w+|glab \w+) ", "", command)
    name = file.rpartition("/")[2]
    needed = _words_in(f"{action} {name} {branch}")
    allowed = _words_in(" ".join([_FILLER, command, branch, *(" ".join(step.command.argv) for step in steps)]).lower())
    is_ordered = False
    for sentence in _SENTENCE_END.split(own_words):
        order = _POLITE.sub(lambda request: request[1].rstrip("?"), sentence)
        if _NO_ORDER.search(order) and needed & _words_in(order):
            return False
        for clause in _CLAUSE_END.split(order):
            words = _words_in(clause)
            is_plain = re.match(_EDIT_ORDER + re.escape(name), clause.strip()) if file else words <= allowed
            is_ordered |= bool(is_plain) and needed <= words
    return is_ordered


def _normalised(text: str) -> str:
    return re.sub(r" -f\b", " --force", text.lower())


def _words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
