"""Who wrote a prompt. The readers, the prompt hooks and the upgrade all ask here.

Agents file much under the user's role that nobody typed, often with no mark. A program wraps its text in an element
with a coined name, such as `<teammate-message>`. A person who pastes markup says something about it too,
and one who structures a prompt with tags names them for kinds of writing, such as `<user_story>`.
"""

import re
from dataclasses import dataclass

from mining.models import Role, TurnKind
from mining.sources.records import load_json
from mining.sources.turns import Speech

MEMEM_MARK = "[memem]"  # opens the reason with which memem sends an agent back to work

_NOTICE = re.compile(
    rf"{re.escape(MEMEM_MARK)}|Tool loaded\.\Z|\[Request interrupted|[^\n<]{{0,60}} sent a message:\n<"
)
_OPENING_TAG = re.compile(r"\s*<(?P<name>[a-z][\w-]{0,60})(?P<attributes>\s[^<>]*)?>")
_SENDER = re.compile(r"""\b(?:from|sender|source|teammate_id)=["']([^"']*)""")
# Elements that are a program's even with a person's words after them. Claude Code wraps a paste in `pasted_content`.
_ADDITION = re.compile(
    r"(?:ide|system|hook|bash|local)[-_].*|.*[-_](?:context|instructions|message|state|status|update|info|metadata)"
    r"|(?:.*[-_])?(?:event|notification|notice|reminder|heartbeat|memem)"
)
_COINED = re.compile(r"(?!pasted_)\w+[-_].*")
# What people write, as opposed to what happens. A name that may be either counts as a program's.
_KIND_OF_WRITING = re.compile(
    r"my[-_].*|(?:bug|feature|change|user)[-_](?:report|request)|.*[-_](?:stor(?:y|ie)|criteria|requirement|spec"
    r"|specification|description|statement|brief|background|detail|question|goal|objective|idea|rule|guide|guideline"
    r"|convention|standard|constraint|preference|example|sample|snippet|code|note|step|case|behaviou?r|format"
    r"|checklist|outline|draft|doc|document|stack|style|reproduce)s?"
)
_MENTIONED = re.compile(r"[ \t]+[a-z]")  # the sentence goes on after the element
_EDITOR_SELECTION = re.compile(r"(?ms)^[ \t]*<(ide_\w+)>.*</\1>")
_ABOVE_REQUEST = re.compile(r"(?s)#.*\n## My request for Codex:|(?:# [^\n]*:|<\w+[-_][^\n]*)(?=\n).*\n## My request:")
_REVIEW_COMMENT = re.compile(r"(?ms)^Comment:\n(.*?)(?=\n+#)")


@dataclass(frozen=True)
class Element:
    name: str
    sender: str
    body: str
    end: int


def speeches_in(prompt: str, *, marked_as_program: bool = False, only_queued: bool = False) -> list[Speech]:
    """Return the words that a person typed in a prompt, and after them any other agents' messages, as reports.

    `marked_as_program` says that the record names another author. `only_queued` says that the prompt has no record
    but the queue's, which background tasks write their JSON to as well.
    """
    text = prompt.strip()
    if _NOTICE.match(text) or (only_queued and _is_json(text)):
        return []
    if context := _ABOVE_REQUEST.match(text):
        text = "\n".join([*_REVIEW_COMMENT.findall(context[0]), text[context.end() :].strip()]).strip()
    if "</ide_" in text:
        text = _EDITOR_SELECTION.sub("", text).strip()
    added = _added_elements(text)
    typed = text[added[-1].end :].strip() if added else text
    speeches = [Speech(Role.USER, typed)] if typed and not marked_as_program else []
    for element in added:
        if element.sender and element.name.endswith("message") and not _is_json(element.body):
            speeches.append(Speech(Role.ASSISTANT, element.body, TurnKind.REPORT, element.sender))
    return speeches


def typed_words(prompt: str) -> str:
    """Return the words that a person typed in a prompt, which may be none."""
    return "".join(speech.text for speech in speeches_in(prompt) if speech.role == Role.USER)


def slash_command(name: str, arguments: str) -> Speech:
    if arguments:
        return Speech(Role.USER, arguments, TurnKind.COMMAND, name)
    return Speech(Role.USER, name, TurnKind.COMMAND)


def _added_elements(text: str) -> list[Element]:
    """Return the elements that a program put at the start of a text, or that it made the whole text of."""
    elements: list[Element] = []
    end = 0
    while element := _element_at(text, end):
        elements.append(element)
        end = element.end
    if end == len(text):
        return elements
    if _MENTIONED.match(text, end) and not any(each.name.startswith("system") for each in elements):
        return []
    added = []
    for element in elements:
        if not (element.sender or _ADDITION.fullmatch(element.name)):
            break
        added.append(element)
    return added


def _element_at(text: str, start: int) -> Element | None:
    """Return the element that starts here, if a program may have named it. `<div>` and `<task>` are people's."""
    opening = _OPENING_TAG.match(text, start)
    if not opening:
        return None
    name = opening["name"]
    sender = _SENDER.search(opening["attributes"] or "")
    is_coined = _COINED.fullmatch(name) and not _KIND_OF_WRITING.fullmatch(name)
    if not (sender or is_coined or _ADDITION.fullmatch(name)):
        return None
    closing, depth = None, 1
    for tag in re.compile(rf"<(/?){name}(?:\s[^<>]*)?>").finditer(text, opening.end()):
        if tag[1]:
            closing, depth = tag, depth - 1  # the body may quote the closing tag, so a later one wins
        elif depth <= 0:
            break
        else:
            depth += 1
    author = sender[1] if sender else ""
    if closing:
        return Element(name, author, text[opening.end() : closing.start()].strip(), closing.end())
    # A program's text may have been cut short. A person who names the tag goes on with their sentence.
    if _ADDITION.fullmatch(name) and text[opening.end() : opening.end() + 1] not in " ,:?":
        return Element(name, author, text[opening.end() :].strip(), len(text))
    return None


def _is_json(text: str) -> bool:
    try:
        return isinstance(load_json(text), dict)
    except ValueError:
        return False
