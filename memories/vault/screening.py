"""What every note passes through before it is written, and again before recall may show it.

Secrets are masked. A note is held if it steers the agent, or if it would apply in every project without the user's
say and is not a way of working, in their words, that names nothing.
"""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from memories import projects
from memories.models import Project
from memories.notes.note import CONDITIONS, GENERAL, RULE_KINDS, Note, SourceType, Status, distinct, folded
from memories.safety.injection import injection_reason, revealed
from memories.safety.naming import names_in
from memories.safety.redaction import clean
from memories.search.terms import keywords_in, share_within, terms
from memories.system import git, path_entries

BLIND_GUARD = "it is a guard with no commands or paths, so it can match nothing"
TOO_WIDE = "It would reach every project, but"

_TEXTS = ("title", "content", "evidence", "reason", "branch", "only_on_branch")
_LISTS = ("tags", "cues", "paths", "commands", "errors", *CONDITIONS)
_DROPPABLE_LABELS = ("tags", "cues", "commands", "errors")
_SHARE_SAID = 0.25  # of the note's words; the model rewords the rule, and adds its reason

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


def why_not_general(note: Note, project: str) -> str:
    """Return why a note that was mined in this project must stay there, or "" if it may go everywhere."""
    if note.kind not in RULE_KINDS:
        return "it is not a way of working"
    if note.said_by != "user" or share_within(keywords_in(note.content), set(terms(note.evidence))) < _SHARE_SAID:
        return "it is not in your own words"
    return why_text_is_not_general(note, project)


def why_text_is_not_general(note: Note, project: str) -> str:
    """Return the same for a note that an agent saves, which has no quote, and may have no kind."""
    if note.kind and note.kind not in RULE_KINDS:
        return "it is not a way of working"
    # A label can be dropped, but a rule would not be the same without its conditions, or a guard without its commands.
    needed = [each for key in CONDITIONS for each in getattr(note, key)] + (note.commands if note.guard else [])
    if names := note.paths or names_of("\n".join([note.title, note.content, note.evidence, *needed]), project):
        return f"it names {', '.join(names[:3])}"
    return ""


def names_of(text: str, project: str) -> list[str]:
    """Return what a text names. The project's own name counts, even if it is an ordinary word."""
    parts = [part for part in re.split(r"[\W_]+", folded(project)) if len(part) > 1]
    own = [part for part in parts if re.search(rf"(?<![a-z]){part}(?![a-z])", folded(text))]
    return distinct(names_in(text) + own)


def all_names_of(note: Note, project: str) -> list[str]:
    """Return what a note names, in its text or in any of its labels."""
    labels = [each for key in (*_DROPPABLE_LABELS, *CONDITIONS) for each in getattr(note, key)]
    return note.paths + names_of("\n".join([note.title, note.content, *labels]), project)


def widened(note: Note) -> Note:
    """Return a project's note as one for every project, without the labels that tell of where it was learned."""

    def nameless(labels: list[str]) -> list[str]:
        return [label for label in labels if not names_of(label, note.project)]

    labels = {key: nameless(getattr(note, key)) for key in _DROPPABLE_LABELS}
    return replace(note, project=GENERAL, branch="", only_on_branch="", **labels)  # type: ignore[arg-type]


def origin_of(note: Note) -> str:
    """Return the project of the session that a note was mined from, or "" if this machine does not know it."""
    if not note.source_session:
        return ""
    found = Project.objects.filter(session__id__startswith=note.source_session).values_list("name", flat=True)
    return found.first() or ""


def why_too_wide(note: Note) -> str:
    """Return why a note that the miner filed in `general` should not be there, if it should not."""
    # The original memem's notes have neither a speaker nor a quote, so nothing can be told of them.
    if note.project != GENERAL or note.source_type != SourceType.MINED or not (note.said_by or note.evidence):
        return ""
    return why_not_general(note, origin_of(note))


def held_if_too_wide(note: Note) -> Note:
    """Hold a mined note in `general` that fails the test. An earlier version, here or elsewhere, filed it there."""
    if note.status == Status.ACTIVE and (reason := why_too_wide(note)):
        return replace(note, status=Status.HELD.value, reason=f"{TOO_WIDE} {reason}.")
    return note
