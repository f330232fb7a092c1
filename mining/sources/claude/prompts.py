"""Whose words a prompt holds. Claude Code files much under `user` that the user never typed."""

import re

from mining.models import Role, TurnKind
from mining.sources.records import texts_in
from mining.sources.turns import Speech

MACHINE_TEXT = (
    *("<command-", "<local-command-", "<bash-", "<ide_"),
    *("<task-notification", "<system-reminder", "[Request interrupted"),
)
_ADDED = re.compile(r"(?ms)^[ \t]*<(ide_\w+)>.*</\1>|\A\s*<system-reminder>.*?</system-reminder>")
_PLAN = "Implement the following plan:"
_AFTER_PLAN = "\n\nIf you need specific details from before"
_PLAN_FEEDBACK = "\n\nUser feedback on this plan:"


def speeches_in(content: object, *, by_human: bool) -> list[Speech]:
    texts = [_without_additions(text) for text in texts_in(content)]
    speeches = []
    if by_human:
        speeches += _typed("\n".join(text for text in texts if text and not text.lstrip().startswith(MACHINE_TEXT)))
    for text in map(str.lstrip, texts):
        if text.startswith("<task-notification"):
            speeches.append(Speech(Role.ASSISTANT, _inside("result", text), TurnKind.REPORT, _inside("summary", text)))
        elif text.startswith("<command-") and by_human:
            name = _inside("command-name", text)
            speeches.append(Speech(Role.USER, _inside("command-args", text), TurnKind.COMMAND, name))
    return speeches


def _without_additions(text: str) -> str:
    """An editor puts its selection before the prompt."""
    if "</ide_" not in text and "</system-reminder>" not in text:
        return text
    return _ADDED.sub("", text).strip()


def _typed(text: str) -> list[Speech]:
    """An approved plan comes back as the first prompt of a new session."""
    if not text.lstrip().startswith(_PLAN):
        return [Speech(Role.USER, text)]
    plan, _, feedback = text.lstrip().removeprefix(_PLAN).partition(_PLAN_FEEDBACK)
    return [
        Speech(Role.ASSISTANT, plan.partition(_AFTER_PLAN)[0].strip(), TurnKind.PLAN, "approved"),
        Speech(Role.USER, feedback.strip()),
    ]


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()
