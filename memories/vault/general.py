"""What may apply in every project without the user's say: a way of working, in their words, that names nothing."""

import re
from dataclasses import replace

from memories.models import Project
from memories.notes.note import CONDITIONS, GENERAL, RULE_KINDS, Note, SourceType, Status, distinct, folded
from memories.safety.naming import names_in
from memories.search.terms import keywords_in, share_within, terms

TOO_WIDE = "It would reach every project, but"
_DROPPABLE_LABELS = ("tags", "cues", "commands", "errors")
_SHARE_SAID = 0.25  # of the note's words; the model rewords the rule, and adds its reason


def objection(note: Note, project: str) -> str:
    """Return why a note that was mined in this project must stay there, or "" if it may go everywhere."""
    if note.kind not in RULE_KINDS:
        return "it is not a way of working"
    if note.said_by != "user" or share_within(keywords_in(note.content), set(terms(note.evidence))) < _SHARE_SAID:
        return "it is not in your own words"
    return objection_to_text(note, project)


def objection_to_text(note: Note, project: str) -> str:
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
    return objection(note, origin_of(note))


def held_if_too_wide(note: Note) -> Note:
    """Hold a mined note in `general` that fails the test. An earlier version, here or elsewhere, filed it there."""
    if note.status == Status.ACTIVE and (reason := why_too_wide(note)):
        return replace(note, status=Status.HELD.value, reason=f"{TOO_WIDE} {reason}.")
    return note
