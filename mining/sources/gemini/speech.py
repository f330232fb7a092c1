"""Telling the user's words, in Gemini's messages and tool results, from what Gemini and hooks put around them."""

import html
import re

from mining.sources.records import blocks_in, string_at

_HOOK_CONTEXT = re.compile(r"<hook_context>([^<]*)</hook_context>")  # Gemini escapes any "<" inside
_ATTACHMENTS = "\n--- Content from referenced files ---"
_MACHINE_TEXT = (
    *("<session_context>", "<state_snapshot>", "[System: You ", "Background execution update:"),
    *("System: Please continue.", "System: Potential loop"),
    *("I ran the following shell command:", "Here is the user's editor context", "Here is a summary of changes in the"),
)
_NUDGE = "Please continue."
_HINT = re.compile(r"(?s)User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>")
_SLASH_COMMAND = re.compile(r"(/[\w:.-]{1,80})(?:\s+|$)")
_UNTRUSTED = re.compile(r"(?s)\A\s*<untrusted_context>\n(.*)\n</untrusted_context>")
_FOOTER = re.compile(r"(?:Exit Code|Signal|Background PIDs|Process Group PGID): .*")


def text_of(content: object) -> str:
    return "\n".join(string_at(part, "text") for part in blocks_in(content) if not part.get("thought")).strip()


def own_words(prompt: str) -> str:
    text = _HOOK_CONTEXT.sub("", prompt.partition(_ATTACHMENTS)[0]).strip()
    if text.startswith(_MACHINE_TEXT) or text == _NUDGE:
        return ""
    return hint_in(text) or text


def hint_in(text: str) -> str:
    """What the user typed while Gemini was working."""
    hint = _HINT.match(text)
    return hint[1] if hint else ""


def slash_command(typed: str) -> tuple[str, str]:
    """Its name and its arguments, or no name and all of the text."""
    name = _SLASH_COMMAND.match(typed)
    return (name[1], typed[name.end() :]) if name else ("", typed)


def hook_contexts(text: str) -> list[str]:
    return [html.unescape(each) for each in _HOOK_CONTEXT.findall(text)]


def tool_output(result: str) -> str:
    text = _HOOK_CONTEXT.sub("", result).strip()
    wrapped = _UNTRUSTED.match(text)
    return wrapped[1] if wrapped else text


def shell_output(result: str) -> tuple[str, bool] | None:
    """What a command printed, and whether it failed. None if it did not run to its end."""
    _, found, text = f"\n{tool_output(result)}".partition("\nOutput: ")
    if not found:
        return None
    lines = text.split("\n")
    footer = []
    while lines and _FOOTER.fullmatch(lines[-1]):
        footer.append(lines.pop())
    failed = any(re.fullmatch(r"Exit Code: -?[1-9]\d*", line) for line in footer)
    return "\n".join(lines).removeprefix("(empty)"), failed
