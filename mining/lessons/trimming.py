"""What the extractor is spared of the agent's turns. The stored turns stay whole, so all of it can be searched."""

import re

from mining.models import Message, Role, TurnKind

CUT = "[…]"
_OPENING_CHARS = 200  # of a report or a proposal. The agent retells what matters in the rest.
_SHORT_CODE_CHARS = 250  # a block this short may be the command or the setting that a lesson is about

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


def text_to_send(message: Message) -> str:
    """Return the turn as the extractor gets it, which may be empty. The user's words and commands' output are whole."""
    if message.role != Role.ASSISTANT:
        return message.text
    text = _CODE_OR_THINKING.sub(lambda block: block[0] if len(block[0]) <= _SHORT_CODE_CHARS else CUT, message.text)
    text = _DECORATION.sub("", text)
    if message.kind != TurnKind.TEXT:  # a plan or a report
        return text if message.about == "approved" or len(text) <= _OPENING_CHARS else text[:_OPENING_CHARS] + CUT
    # Sentences such as "Now let me read the file" go, unless they give a reason.
    kept: list[str] = []
    for sentence in _SENTENCE_START.split(text):
        if not _ANNOUNCEMENT.match(sentence) or _REASON.search(sentence):
            kept.append(sentence)
        elif kept and kept[-1] != CUT:
            kept.append(CUT)
    return "".join(kept).strip().removesuffix(CUT).strip()
