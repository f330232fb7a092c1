"""What the extractor is spared: the parts of turns that yield no lessons, and dialogue that holds none.

The stored turns stay whole, so all of it can be searched.
"""

import re
from collections.abc import Sequence

from mining.models import Message, Role, TurnKind

CUT = "[…]"
_OPENING_CHARS = 200  # of a report or a proposal. The agent retells what matters in the rest.
_SHORT_CODE_CHARS = 250  # a block this short may be the command or the setting that a lesson is about
_SHORT_REPLY_CHARS = 80

_CODE_OR_THINKING = re.compile(r"(?ms)^[ \t]*```[^\n`]*\n.*?^[ \t]*```[ \t]*$|\A<thinking>.*?</thinking>")
_DECORATION = re.compile(r"(?m)─{4,}|^[-|: ]{3,}\n")
_SENTENCE_START = re.compile(r"(?<=[.!?] )(?=[A-Z])|(?<=[。！\n])")
_ANNOUNCEMENT = re.compile(
    r"(?:(?:Now|Next|First|Then|Good|Great|Perfect|OK),? )?(?:[Ll]et me |I(?:'ll| need to) (?:start|check|read|look) )"
    r"|Now (?:let's|I'll|I need to|I have|add|update|run|check|fix|remove|write|create|commit) "
    r"|(?:Good|Great|Perfect|Excellent)[.!]\s*$"
    r"|(?:现在|接下来|首先)?，?(?:让我|我来|我先)"
)
_REASON = re.compile(
    r"(?i)\b(?:because|since|instead|rather|so|must|never|always|only|remember|but|fails?|requires?)\b| [—–-] "
    r"|因为|由于|所以|改用|必须|不能|不要|记住"
)

# Words that cannot state a rule. A denial, a "yes", and every word that is not listed may, whatever its language.
_SMALL_TALK = (
    r"hi|hello|hey|there|good|morning|thanks|thank|you|ok|okay|great|cool|nice|bye|ping|please|are|where|were|we"
    r"|你好|您好|在吗|谢谢|好的|再见|请"
)
_ROUTINE = (
    r"continue|go|on|ahead|proceed|commit|push|pull|run|the|tests?|it|this|that|and|git|status|what|time|is"
    r"|继续|提交|推送|一下|跑|测试|吧"
)
_IS_SMALL_TALK = re.compile(rf"(?ia)(?:(?:{_SMALL_TALK})(?![a-z])|[\s.,!?。，！？])*+")
_IS_ROUTINE = re.compile(rf"(?ia)/[\w:-]+|(?:(?:{_SMALL_TALK}|{_ROUTINE})(?![a-z])|[\s.,!?。，！？])*+")


def text_to_send(message: Message) -> str:
    """Return the turn as the extractor gets it, which may be empty. The user's words and commands' output are whole."""
    if message.role != Role.ASSISTANT:
        return message.text
    text = _DECORATION.sub("", _CODE_OR_THINKING.sub(_cut_if_long, message.text))
    if message.kind == TurnKind.REPORT or (message.kind == TurnKind.PLAN and message.about != "approved"):
        return text if len(text) <= _OPENING_CHARS else text[:_OPENING_CHARS] + CUT
    return _without_announcements(text) if message.kind == TurnKind.TEXT else text


def is_trivial(turns: Sequence[Message], before: Sequence[Message]) -> bool:
    """Return whether these turns are not worth a call. `before` has the session's earlier turns by a person."""
    asked = [each for each in turns if is_by_a_person(each)]
    if not all(_is_only(_IS_ROUTINE, each) for each in asked):
        return False
    if all(_is_only(_IS_SMALL_TALK, each) for each in [*before, *asked]):
        return True  # a greeting, or the agent talking to itself
    replies = [each for each in turns if not is_by_a_person(each)]
    return sum(len(each.about) + len(text_to_send(each)) for each in replies) <= _SHORT_REPLY_CHARS


def is_by_a_person(message: Message) -> bool:
    return message.role == Role.USER or (message.kind == TurnKind.PLAN and message.about == "approved")


def _is_only(words: re.Pattern[str], message: Message) -> bool:
    return not message.about and bool(words.fullmatch(message.text))


def _cut_if_long(block: re.Match[str]) -> str:
    return block[0] if len(block[0]) <= _SHORT_CODE_CHARS else CUT


def _without_announcements(text: str) -> str:
    """Drop sentences such as "Now let me read the file", unless they give a reason."""
    kept: list[str] = []
    for sentence in _SENTENCE_START.split(text):
        if not _ANNOUNCEMENT.match(sentence) or _REASON.search(sentence):
            kept.append(sentence)
        elif kept and kept[-1] != CUT:
            kept.append(CUT)
    return "".join(kept).strip().removesuffix(CUT).strip()
