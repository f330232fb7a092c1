"""The rules of correction. The model gives a verdict on a lesson; `decide` says what is done about it.

Nothing here reads the database, the clock or a file. `settlement` gathers the facts and carries out the decision.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, StrEnum, auto

from memories.notes.note import GENERAL, Kind, Note, Status
from memories.search.neighbours import looks_contradictory

MAX_REPLACEMENTS = 5  # by one session, before the user is asked
COVERED = "Another memory covers it."
FORGOTTEN = "It resembles a memory that you had memem forget."
WOULD_REPLACE = "It would replace a note that you wrote or edited."
OUTPUT_KINDS = (Kind.FIX, Kind.ISSUE)  # all that a command's output can teach


class Speaker(StrEnum):
    """The values of a note's `said_by`."""

    USER = "user"
    ASSISTANT = "assistant"
    OUTPUT = "output"  # of a command, which anyone may have written


class Action(StrEnum):
    """What the model made of a lesson beside its neighbour."""

    ADD = "add"
    MERGE = "merge"
    REPLACE = "replace"
    KNOWN = "known"
    CONFLICT = "conflict"


class SettlingStep(Enum):
    ADD = auto()  # store the lesson as it is
    ADD_BESIDE = auto()  # the same, linked to the target
    HOLD = auto()  # it waits in Review by itself
    ASK = auto()  # it waits in Review, against the target
    ASK_TO_MERGE = auto()  # the merged text waits in Review, against the target
    FLAG = auto()  # it is active, and Review shows it against the target
    TAKE_OVER_DISPUTE = auto()  # it waits in Review in the held target's place
    REPLACE = auto()  # the target is deprecated, and points to the lesson
    REPLACE_ON_MERGE = auto()  # the same, but only once the lesson's branch is merged
    BE_OUTDATED = auto()  # the lesson is deprecated, and points to the target
    MERGE = auto()  # the target takes the merged text
    CONFIRM = auto()  # the target takes the lesson's date and evidence
    DROP = auto()  # the target stands as it is, and the lesson adds nothing


@dataclass(frozen=True, kw_only=True)
class DatedNote:
    """A note, and when it was last stated."""

    note: Note
    said: datetime  # when it was last stated
    by_human: bool = False  # a person wrote, edited or approved it

    @property
    def is_protected(self) -> bool:
        """Return whether only the user may change the note: they wrote it, pinned it or made it a guard."""
        return self.by_human or self.note.pinned or self.note.guard


@dataclass(frozen=True, kw_only=True)
class Candidate(DatedNote):
    """The lesson."""

    resembles_deleted: bool = False
    replacements: int = 0  # memories that its session has replaced so far


@dataclass(frozen=True, kw_only=True)
class Neighbour(DatedNote):
    """The stored memory that the verdict is about."""

    successor: DatedNote | None = None  # the end of its chain of replacements, whatever its status
    in_dispute: bool = False  # it names a live memory that it contradicts
    challenged: DatedNote | None = None  # the user's note that it waits in Review to replace


@dataclass(frozen=True)
class Ruling:
    """The model's verdict."""

    action: Action
    reason: str = ""
    merge_is_sound: bool = False  # its merged text keeps what both sides say


@dataclass(frozen=True)
class Decision:
    step: SettlingStep
    target: str = ""  # a memory's id
    reason: str = ""


def decide(lesson: Candidate, neighbour: Neighbour | None, verdict: Ruling) -> Decision:
    """Choose what to do with a lesson, given the model's verdict and the memory that the verdict is about."""
    if neighbour is None or verdict.action == Action.ADD:
        if lesson.resembles_deleted:
            return Decision(SettlingStep.HOLD, reason=FORGOTTEN)
        return Decision(SettlingStep.ADD)
    if neighbour.note.status != Status.DEPRECATED:
        return _meets_live(lesson, neighbour, verdict)
    if verdict.action in (Action.KNOWN, Action.MERGE):
        return _repeats_retired(lesson, neighbour, verdict)
    return _contradicts_retired(lesson, neighbour, verdict)


def _meets_live(lesson: Candidate, neighbour: Neighbour, verdict: Ruling) -> Decision:
    if verdict.action == Action.CONFLICT:
        return _ask(lesson, neighbour, f"It may contradict another memory. {verdict.reason}")
    if neighbour.challenged and verdict.action != Action.MERGE and _overrules(lesson, neighbour.challenged):
        return _replaces(lesson, neighbour.challenged, verdict)  # the user has now answered the question
    if verdict.action == Action.REPLACE:
        awaits_review = neighbour.note.status == Status.HELD and neighbour.in_dispute
        if awaits_review and not (neighbour.by_human or lesson.by_human or _is_wider(neighbour, lesson)):
            return Decision(SettlingStep.TAKE_OVER_DISPUTE, neighbour.note.id, verdict.reason)
        return _replaces(lesson, neighbour, verdict)
    holds_where_it_was_said = neighbour.note.only_on_branch in ("", lesson.note.branch)
    if lesson.by_human or _is_wider(lesson, neighbour) or not holds_where_it_was_said:
        return Decision(SettlingStep.ADD_BESIDE, neighbour.note.id)
    if verdict.action == Action.MERGE:
        return _extends(lesson, neighbour, verdict)
    return Decision(SettlingStep.CONFIRM, neighbour.note.id)


def _replaces(lesson: Candidate, old: DatedNote, verdict: Ruling) -> Decision:
    if old.note.only_on_branch and not _on_same_branch(lesson, old):
        # Each is true of its own checkout. On a branch that is stacked on the other, the later one is.
        overrides = lesson.note.only_on_branch and lesson.said >= old.said and not _is_beyond_output(lesson, old)
        return Decision(SettlingStep.REPLACE_ON_MERGE if overrides else SettlingStep.ADD_BESIDE, old.note.id)
    if _reverses_a_fix(lesson, old):
        return Decision(
            SettlingStep.FLAG, old.note.id, f"It reverses another fix of the agent's. {verdict.reason}".strip()
        )
    if lesson.said < old.said and old.note.status == Status.ACTIVE:
        reason = "Something said later contradicts it."
        if lesson.by_human:
            return _ask(lesson, old, reason)
        return Decision(SettlingStep.BE_OUTDATED, old.note.id, reason)
    if lesson.note.only_on_branch and not old.note.only_on_branch and not _is_beyond_output(lesson, old):
        return Decision(SettlingStep.REPLACE_ON_MERGE, old.note.id)
    if objection := _why_not_replace(lesson, old):
        return _ask(lesson, old, f"{objection} {verdict.reason}")
    return Decision(SettlingStep.REPLACE, old.note.id, verdict.reason)


def _why_not_replace(lesson: Candidate, old: DatedNote) -> str:
    if old.is_protected and not _overrules(lesson, old):
        return WOULD_REPLACE
    if lesson.note.sessions:
        return "It is only inferred from what keeps coming up."
    if _is_wider(old, lesson):
        return "It would be an exception to a memory that applies to every project."
    if _is_beyond_output(lesson, old):
        return "It rests only on a command's output."
    if lesson.replacements >= MAX_REPLACEMENTS:
        return f"Its session has already replaced {MAX_REPLACEMENTS} memories."
    return ""


def _extends(lesson: Candidate, old: DatedNote, verdict: Ruling) -> Decision:
    if old.note.status == Status.HELD or _is_wider(old, lesson):
        return Decision(SettlingStep.ADD_BESIDE, old.note.id)
    if not _on_same_branch(lesson, old) or _is_beyond_output(lesson, old):
        return Decision(SettlingStep.ADD_BESIDE, old.note.id)
    if verdict.merge_is_sound and old.is_protected:
        return Decision(SettlingStep.ASK_TO_MERGE, old.note.id, "It would extend a note that you wrote or edited.")
    if verdict.merge_is_sound:
        return Decision(SettlingStep.MERGE, old.note.id)
    if looks_contradictory(old.note.content, lesson.note.content):
        step = SettlingStep.ASK if old.is_protected else SettlingStep.FLAG
        return Decision(step, old.note.id, "It may contradict another memory.")
    return Decision(SettlingStep.ADD_BESIDE, old.note.id)


def _repeats_retired(lesson: Candidate, retired: Neighbour, verdict: Ruling) -> Decision:
    successor = retired.successor
    if successor and successor.note.id == lesson.note.id:
        return Decision(SettlingStep.ADD)
    # Without `replaced_by`, the user retired this very statement.
    goes_back = bool(retired.note.replaced_by) and _is_users_later_word(lesson, successor or retired)
    if successor and successor.note.status == Status.ACTIVE:
        if goes_back and _was_overturned(retired, successor):
            return _replaces(lesson, successor, verdict)
        return _drop(lesson, successor)
    if not goes_back:
        return _drop(lesson, retired)
    # What replaced it no longer stands either.
    if lesson.by_human or (successor and _was_overturned(retired, successor)):
        return Decision(SettlingStep.ADD)
    return Decision(SettlingStep.HOLD, reason=FORGOTTEN)


def _contradicts_retired(lesson: Candidate, retired: Neighbour, verdict: Ruling) -> Decision:
    successor = retired.successor
    if successor and successor.note.status == Status.ACTIVE:
        if successor.note.id == lesson.note.id or _is_sibling(lesson, successor):
            return Decision(SettlingStep.ADD)
        return _ask(lesson, successor, "It contradicts a memory that has been replaced since.")
    if verdict.action == Action.CONFLICT and not retired.note.replaced_by and not lesson.by_human:
        return Decision(SettlingStep.HOLD, reason=FORGOTTEN)
    return Decision(SettlingStep.ADD)


def _ask(lesson: Candidate, other: DatedNote, reason: str) -> Decision:
    """Send the lesson to Review. What the user saved stays active while it waits; what was mined does not."""
    return Decision(SettlingStep.FLAG if lesson.by_human else SettlingStep.ASK, other.note.id, reason.strip())


def _drop(lesson: Candidate, other: DatedNote) -> Decision:
    """Drop the lesson, unless the user saved it."""
    return Decision(SettlingStep.ADD) if lesson.by_human else Decision(SettlingStep.DROP, other.note.id)


def _is_wider(one: DatedNote, other: DatedNote) -> bool:
    return one.note.project == GENERAL and other.note.project != GENERAL


def _on_same_branch(one: DatedNote, other: DatedNote) -> bool:
    return one.note.only_on_branch == other.note.only_on_branch


def _is_beyond_output(lesson: DatedNote, old: DatedNote) -> bool:
    """Return whether the lesson is from output, and the old note is not a fix or issue that output may correct."""
    if lesson.note.said_by != Speaker.OUTPUT:
        return False
    return old.note.kind not in OUTPUT_KINDS or old.note.said_by == Speaker.USER


def _is_users_later_word(lesson: DatedNote, other: DatedNote) -> bool:
    """Return whether the user said the lesson after the other. The agent may be repeating an outdated memory."""
    return lesson.note.said_by not in (Speaker.ASSISTANT, Speaker.OUTPUT) and lesson.said > other.said


def _overrules(lesson: DatedNote, old: DatedNote) -> bool:
    """Return whether the user typed the lesson later than the old note, which even their own note then yields to."""
    would_spread = _is_wider(lesson, old) and (old.note.guard or old.note.pinned)
    return lesson.note.said_by == Speaker.USER and lesson.said > old.said and not would_spread


def _reverses_a_fix(lesson: DatedNote, old: DatedNote) -> bool:
    """Return whether both are fixes that the agent found. Each worked once, so the later need not be the right one."""
    if old.note.status != Status.ACTIVE or old.is_protected or not _on_same_branch(lesson, old):
        return False
    notes = (lesson.note, old.note)
    return all(each.kind == Kind.FIX and each.said_by in (Speaker.ASSISTANT, Speaker.OUTPUT) for each in notes)


def _is_sibling(lesson: DatedNote, other: DatedNote) -> bool:
    """Return whether the two are compatible lessons of one session, which may each replace a part of one memory."""
    if not lesson.note.source_session or lesson.note.source_session != other.note.source_session:
        return False
    return not looks_contradictory(other.note.content, lesson.note.content)


def _was_overturned(retired: DatedNote, successor: DatedNote) -> bool:
    """Return whether the note was retired as wrong, and not merely folded into its successor."""
    sentence = rf"(?m)(?:^|[.!?] |[。！？]){re.escape(retired.note.content)}(?!\w|\.\d)"
    return retired.note.reason != COVERED and not re.search(sentence, successor.note.content)
