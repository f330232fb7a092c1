"""Telling from its wording whether a turn states a rule or corrects the agent, so that it is mined at once.

A wrong pick costs a call, so a correction of the task in hand is not enough.
"""

import re

from memories.safety.redaction import clean
from mining.lessons.statements import lessons_in, own_sentences
from mining.models import Message, Role
from mining.sessions import discovery, lifecycle

_CLAUSE = r"(?:^|[,;:(—–-] ?|\b(?:and|but|also|so|please|pls|just|to|you|we|should|must) )"
_NOT_AN_ORDER = r"(?!mind\b|\w+[^e]ed\b|\w+[^su]s\b|(?:got|get|had|did|saw|said|ran|been|seem|see|have|end)\b)"
_STANDING = re.compile(
    rf"(?i){_CLAUSE}(?:always|never) {_NOT_AN_ORDER}\w"
    r"|\b(?:from (?:now|here) on|going forward|moving forward|henceforth|as a rule|by convention|in (?:the )?future,)"
    r"|^(?:in (?:the )?future|next time|(?:new )?rule:)|\b(?:our|the team['’]?s?|house) (?:rule|convention|policy)\b"
    rf"|{_CLAUSE}(?:remember(?:[:,]| to| that| this| we)|keep in mind)"
    r"|\b(?:whenever|(?:every|each|any) ?time) you\b|\bI (?:prefer|(?:don['’]?t|do not) (?:ever )?want you to)\b"
    r"|\bwe (?:only |don['’]?t |do not |no longer )?use\b|\b(?:this|our) (?:repo|project|team) (?:only )?uses\b"
    r"|^(?:all|every) [\w -]{1,40} must\b|\b(?:make sure|ensure) .{1,80}\b(?:always|every\w*|never)\b"
    r"|(?:以后|今后|往后|下次|从现在(?:起|开始)|从今)[^。]{0,20}(?:都|要|别|请|必须|记得|先|只|用)"
    r"|记住|切记|一律|永远(?:不|别|都|要)|千万(?:不|别)|绝对?不[要能许]|禁止|严禁|不准|不许|务必|始终[要用使]"
    r"|每次[^。]{0,20}(?:都要|都得|必须|要先|都先|记得)|(?:我们|这个项目|本项目|团队)(?:这里|这边)?(?:只|都|不|统一)?使?用"
)
_CORRECTING = re.compile(
    r"(?i)\bI(?:['’]ve| have)?(?: already| just)? (?:told|asked) you\b|\bhow many times\b|\bI (?:already )?said\b"
    rf"|\byou (?:keep|should(?: not|n['’]?t) have|(?:were|are) not supposed)\b|{_CLAUSE}stop \w+ing\b"
    r"|\bthat['’]?s not how we\b"
    r"|^(?:no|nope|wrong|that['’]?s (?:wrong|not right))\b[,.!:— -].{0,80}\b(?:not|don['’]?t|instead|use)\b"
    r"|^(?:please )?use .{1,40}(?:, not| instead of) |\byou (?:forgot|missed)\b"
    r"|(?:^|[,;:] ?|\b(?:but|please|pls) )(?:don['’]?t|do not) (?!worry|bother|know|think|see|need|have|understand)\w"
    r"|说过|说了多少|说了几|怎么又|你又|(?:^|[，,请])(?:不要(?!紧)|别(?![的人处]))|你忘了|^(?:不对|错了|不是这样|不)[，,！!].{0,40}(?:不要|别|不是|应该|用)"
    r"|(?:不要|别)[再用]|而不是"
)
_FOR_NOW = re.compile(r"(?i)\b(?:for now|this time|just this once|for this (?:one|task|pr))\b|暂时|这次|先不")


def look_after_turn(transcript: str) -> None:
    """Read the turn that has just ended, and have the session mined now if it seems to have taught a rule."""
    if session := discovery.read_now(transcript):
        unmined = session.messages.filter(mined=False, role=Role.USER, position__gt=session.urgent_to)
        if latest := next(filter(is_urgent, unmined.order_by("-position")), None):
            lifecycle.mine_up_to(session, latest.position)


def is_urgent(message: Message) -> bool:
    """Return whether the user seems to state a rule in this turn, or to correct the agent."""
    return any(map(_seems_a_rule, own_sentences(message))) or bool(lessons_in(message))


def rules_in(prompt: str) -> list[str]:
    """Return the sentences of a prompt that seem to state a rule, without secrets and private passages."""
    return list(filter(_seems_a_rule, own_sentences(Message(role=Role.USER, text=clean(prompt)))))


def _seems_a_rule(sentence: str) -> bool:
    is_standing = _STANDING.search(sentence) and not sentence.endswith(("?", "？", "吗"))
    return bool(is_standing or _CORRECTING.search(sentence)) and not _FOR_NOW.search(sentence)
