"""What every note passes through before it is written, and again before recall may show it."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from memories import projects
from memories.notes.note import CONDITIONS, Note, Status, distinct, folded
from memories.safety.injection import injection_reason, revealed
from memories.safety.redaction import clean
from memories.system import git, path_entries

BLIND_GUARD = "it is a guard with no commands or paths, so it can match nothing"

_TEXTS = ("title", "content", "evidence", "reason", "branch", "only_on_branch")
_LISTS = ("tags", "cues", "paths", "commands", "errors", *CONDITIONS)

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


def cleaned(note: Note) -> Note:
    """Return the note without secrets or private passages."""
    changes: dict[str, Any] = {key: clean(text) for key in _TEXTS if (text := getattr(note, key))}
    changes |= {key: [clean(item) for item in getattr(note, key)] for key in _LISTS}
    return note if changes.items() <= vars(note).items() else replace(note, **changes)


def repository_paths(note: Note) -> list[str]:
    """Return the note's paths, with each absolute one that lies in a checkout of its project made relative to that."""
    paths = []
    for entry in note.paths:
        if entry.startswith(("/", "~/")):
            path = Path(os.path.normpath(Path(entry).expanduser()))
            entry = _within_project(path, note.project) or entry
        paths.append(entry)
    return distinct(paths)


def _within_project(path: Path, project: str) -> str:
    """Return the path from the top of the project's checkout that holds it, or "" if none does."""
    folder = next(each for each in (path, *path.parents) if os.path.isdir(each))  # noqa: PTH112  is_dir can raise
    real_path = folder.resolve() / path.relative_to(folder)
    roots = projects.checkouts(project)
    # A worktree, or the project itself, may not have had a session yet.
    if around := git.repository_at(folder):
        clones = {repository.common_dir for root in roots if (repository := git.repository_at(root))}
        if around.common_dir in clones or (not roots and folded(around.name) == folded(project)):
            roots = [around.root]
    for root in roots:
        if real_path.is_relative_to(root):
            return path_entries.from_root(real_path.relative_to(root).as_posix())
    return ""


def approval(note: Note) -> str:
    """Return the `reviewed` value of a note that the user approves. Harmless cues and tags may change under it."""
    labels = "\n".join(_labels(note))
    return replace(note, title=f"{note.title}\n{labels}").digest if injection_reason(labels) else note.digest


def objection(note: Note) -> str:
    """Return why the note must wait for review, unless the user has approved this very text."""
    if note.reviewed and note.reviewed == approval(note):
        return ""
    return injection_reason(scanned_text(note))


def scanned_text(note: Note) -> str:
    return "\n".join([note.title, note.content, *_labels(note)])


def as_scanned(note: Note) -> str:
    """Return the scanned text, with invisible characters shown, if the scanner objects to it."""
    return revealed(scanned_text(note)) if objection(note) else ""


def _labels(note: Note) -> list[str]:
    return [*note.cues, *note.tags, *note.commands, *note.errors, *note.must_run, *note.must_have, *note.must_not_have]


def is_blind_guard(note: Note) -> bool:
    """Return whether the note is a guard that can match nothing."""
    return note.guard and not (note.commands or note.paths or note.at_finish)


def held_if_steering(note: Note) -> Note:
    if note.status == Status.ACTIVE and (reason := objection(note)):
        return replace(note, status=Status.HELD.value, reason=reason)
    return note


def garbling(content: str) -> str:
    """Return a refusal if the markup of a tool call's later arguments has run into the text.

    A note that quotes a whole call is fine, and is known by the call's opening tag.
    """
    prose = _CODE.sub(" ", content)
    found = _RUN_ON.search(prose)
    if not found or _OPENED.search(prose, 0, found.start()):
        return ""
    return GARBLED.format(markup=" ".join(found[0].split()))
