"""A turn of dialogue, and whose words a prompt holds. The readers, the prompt hooks and the upgrade all ask here.

Agents file much under the user's role that nobody typed, often with no mark. A program wraps its text in an element
with a coined name, such as `<teammate-message>`. A person who pastes markup says something about it too,
and one who structures a prompt with tags names them for kinds of writing, such as `<user_story>`.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from mining.models import Role, TurnKind

MEMEM_MARK = "[memem]"  # opens the reason with which memem sends an agent back to work
NOT_TYPED = f"{MEMEM_MARK} A hook sent the text above, and not the user."  # is added to another hook's reason
JSON_OBJECT = re.compile(r'(?s)\{\s*".*\}\Z')  # as background tasks and teammates send

_ELEMENT = re.compile(
    r"""\s*<(?P<name>[a-z][\w-]{0,60})
    (?:\s(?:[^<>]*?\b(?:from|sender|source|teammate_id)=["'](?P<sender>[^"'<>]*+))?+[^<>]*+)?>
    (?P<body>(?:(?!<(?P=name)[\s>]).)* | .*)    # it may quote its own tags
    </(?P=name)>
    (?:(?<=</system-reminder>)|(?![ \t]+[a-z])) # a person's sentence goes on after any other""",
    re.DOTALL | re.VERBOSE,
)
# Elements that are a program's even with a person's words after them. Claude Code wraps a paste in `pasted_content`.
_ADDITION = re.compile(
    r"(?:ide|system|hook|bash|local)[-_][\w-]*|[\w-]*[-_](?:context|instructions|message|state|status|update|info"
    r"|metadata)|(?:[\w-]*[-_])?(?:event|notification|notice|reminder|heartbeat|memem)"
)
_NOTICE = re.compile(
    rf"{re.escape(MEMEM_MARK)}|Tool loaded\.\Z|\[Request interrupted|[^\n<]{{0,60}} sent a message:\n<"
    rf"|<({_ADDITION.pattern})(?:\s[^<>]*)?>(?![ ,:?]|(?<=/>)\s|(?s:.*)</\1>)"  # an addition that was cut short
)
_COINED = re.compile(r"(?!pasted_)\w+[-_].*")
# What people write, as opposed to what happens. A name that may be either counts as a program's.
_KIND_OF_WRITING = re.compile(
    r"my[-_].*|(?:bug|feature|change|user)[-_](?:report|request)|.*[-_](?:stor(?:y|ie)|criteria|requirement|spec"
    r"|specification|description|statement|brief|background|detail|question|goal|objective|idea|rule|guide|guideline"
    r"|convention|standard|constraint|preference|example|sample|snippet|code|note|step|case|behaviou?r|format"
    r"|checklist|outline|draft|doc|document|stack|style|reproduce)s?"
)
_EDITOR_SELECTION = re.compile(r"(?ms)^[ \t]*<(ide_\w+)>.*</\1>")
_ABOVE_REQUEST = re.compile(r"(?s)#.*\n## My request for Codex:|(?:# [^\n]*:|<\w+[-_][^\n]*)(?=\n).*\n## My request:")
_REVIEW_COMMENT = re.compile(r"(?ms)^Comment:\n(.*?)(?=\n+#)")


@dataclass(frozen=True)
class Turn:
    """Something that was said or run. `TurnKind` tells what `text` and `about` hold, and a reader adds its place."""

    role: str
    text: str
    kind: str = TurnKind.TEXT
    about: str = ""
    uuid: str = ""  # the same in every file that holds a copy of the turn
    position: int = 0
    said_at: datetime | None = None
    branch: str = ""
    cwd: str = ""
    files: list[str] = field(default_factory=list)  # that the agent read or changed just before it
    ran: list[str] = field(default_factory=list)  # the shell lines that worked just before it


def split_prompt(prompt: str) -> tuple[str, list[Turn]]:
    """Return the words that a person typed in a prompt, and any other agents' messages in it, as reports."""
    text = prompt.strip()
    if _NOTICE.match(text):
        return "", []
    if context := _ABOVE_REQUEST.match(text):
        text = "\n".join([*_REVIEW_COMMENT.findall(context[0]), text[context.end() :].strip()])
    text = _EDITOR_SELECTION.sub("", text).strip()
    reports, end = [], 0
    for element in _added_elements(text):
        body, end = element["body"].strip(), element.end()
        if element["sender"] and element["name"].endswith("message") and not JSON_OBJECT.match(body):
            reports.append(Turn(Role.ASSISTANT, body, TurnKind.REPORT, element["sender"]))
    typed = text[end:].strip()
    return "" if _NOTICE.match(typed) else typed, reports


def slash_command(name: str, arguments: str) -> Turn:
    if arguments:
        return Turn(Role.USER, arguments, TurnKind.COMMAND, name)
    return Turn(Role.USER, name, TurnKind.COMMAND)


def _added_elements(text: str) -> list[re.Match[str]]:
    """Return the elements that a program put at the start of a text, or that it made the whole text of."""
    elements, end = [], 0
    while (element := _ELEMENT.match(text, end)) and (_is_addition(element) or _is_coined(element["name"])):
        elements.append(element)
        end = element.end()
    return elements if end == len(text) else list(takewhile(_is_addition, elements))


def _is_addition(element: re.Match[str]) -> bool:
    return bool(element["sender"] or _ADDITION.fullmatch(element["name"]))


def _is_coined(name: str) -> bool:
    """Return whether a program may have named an element. `<div>`, `<task>` and `<user_story>` are people's."""
    return bool(_COINED.fullmatch(name)) and not _KIND_OF_WRITING.fullmatch(name)
