"""Checking the labels that the model gives a note. A trigger that is invented or always fires is worse than none."""

import re
from collections.abc import Iterable, Sequence

from memories.safety.injection import steering
from memories.safety.redaction import MASK, clean
from memories.search import triggers
from memories.search.commonness import telling
from memories.search.terms import terms
from memories.system.path_entries import covers
from mining.conversations.messages import names_of
from mining.models import Message, Session, TurnKind

_HUB_SESSIONS = 20  # the latest ones that are looked at
_HUB_FEWEST = 5  # fewer may all be one piece of work
_HUB_SHARE = 0.8


def short_list(items: list[str]) -> list[str]:
    return list(dict.fromkeys(" ".join(item.split())[:200] for item in items if item.strip()))[:12]


def telling_commands(commands: list[str]) -> list[str]:
    return [each for each in _usable(commands) if triggers.is_specific_command(each)]


def commands_in(commands: list[str], messages: Sequence[Message]) -> list[str]:
    """Those that were run, refused or named in these turns."""
    return [each for each in telling_commands(commands) if any(_has_command(turn, each) for turn in messages)]


def commands_about(commands: list[str], texts: Sequence[str]) -> list[str]:
    """Those that share a word with a note. It need not spell one out: a rule on commits is about `git commit`."""
    said = set(terms("\n".join(texts)))
    return [each for each in telling_commands(commands) if said.intersection(telling(each))]


def errors_in(errors: list[str], texts: Sequence[str]) -> list[str]:
    specific = [each for each in _usable(errors) if triggers.is_specific_error(each)]
    return [each for each in specific if any(triggers.shows(text, each) for text in texts)]


def without_hubs(paths: list[str], project: str) -> list[str]:
    """A note on a file that nearly every session touches would come in nearly every session."""
    if not paths:
        return []
    sessions = _files_by_session(project)
    if len(sessions) < _HUB_FEWEST:
        return paths
    return [path for path in paths if sum(_touches(files, path) for files in sessions) < len(sessions) * _HUB_SHARE]


def whole_path(path: str, files: list[str]) -> str:
    """The model may give "email.js:42" for "src/jobs/email.js"."""
    path = re.sub(r"(?::\d+(?:-\d+)?)+$", "", path)
    fitting = [file for file in files if f"/{file}".endswith(f"/{path}")]
    return fitting[0] if len(fitting) == 1 else path


def _usable(items: list[str]) -> list[str]:
    """With a secret masked in it, a trigger can never match."""
    return [each for each in short_list(items) if MASK not in clean(each) and not steering(each)]


def _has_command(message: Message, command: str) -> bool:
    lines = [message.about, message.text] if message.kind == TurnKind.CURE else [message.about]
    if any(triggers.runs(line, command) for line in lines):
        return True
    named = rf"(?<![\w-]){re.escape(command)}(?![\w-])"
    return bool(re.search(named, triggers.plain(message.in_full), re.ASCII))


def _files_by_session(project: str) -> list[set[str]]:
    """Of the project's latest sessions that touched any."""
    latest = Session.objects.filter(project__in=names_of(project)).order_by("-modified")[:_HUB_SESSIONS]
    found: dict[str, set[str]] = {}
    for session, files in Message.objects.filter(session__in=latest).values_list("session", "files"):
        if files:
            found.setdefault(session, set()).update(files)
    return list(found.values())


def _touches(files: Iterable[str], entry: str) -> bool:
    return any(covers(entry, file) for file in files)
