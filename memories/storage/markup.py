"""Spotting a garbled tool call, in which the markup of later arguments has run into the text."""

import re

GARBLED = "The call was garbled: the markup of its other arguments ({markup}) is inside `content`. Send it again."

_ARGUMENTS = "title|tags|project|scope_id|importance|kind|cues|paths|commands|errors|replaces|guard|pinned"
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_PARAMETER = rf"""<(?:\w+:)?parameter name=["'](?:{_ARGUMENTS})["']>"""
_CLOSING = r"</(?:\w+:)?(?:content|parameter|invoke|function_calls)>"
_RUN_ON = re.compile(
    rf"{_CLOSING}\s*+(?:{_PARAMETER}|<(?:{_ARGUMENTS})>|{_CLOSING})"  # the text is closed and the call goes on
    rf"|^[ \t]*+{_PARAMETER}|{_PARAMETER}(?=\S)"  # the next argument starts, with its value
    rf"|(?<=[.!?。\n]){_CLOSING}\s*+\Z",  # the text ends, and then its tag does
    re.MULTILINE,
)
_OPENED = re.compile(r"""<content[\s>]|<(?:\w+:)?invoke\b|<(?:\w+:)?parameter name=["']content["']""")


def garbling(content: str) -> str:
    """Why this is no note but a broken call; empty if it is a note. One that quotes a whole call opens it too."""
    prose = _CODE.sub(" ", content)
    found = _RUN_ON.search(prose)
    if not found or _OPENED.search(prose, 0, found.start()):
        return ""
    return GARBLED.format(markup=" ".join(found[0].split()))
