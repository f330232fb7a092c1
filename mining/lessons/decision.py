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
_ONLY_INFERRED = "It is only inferred from what keeps coming up."
_ONLY_OUTPUT = "It rests only on a command's output."
_LACKS_THE_USERS_WORD = (WOULD_REPLACE, _ONLY_INFERRED, _ONLY_OUTPUT)  # reasons why a replacement waits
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
    ADD = auto()  # store the lesson as it is, linked to the target if there is one
    ASK = auto()  # it waits in Review, against the target if there is one
    ASK_TO_MERGE = auto()  # the merged text waits in Review, against the target
    FLAG = auto()  # it is active, and Review shows it against the target
    TAKE_OVER_DISPUTE = auto()  # it waits against the target, in place of the held note that it corrects
    REPLACE = auto()  # the target is deprecated, and points to the lesson
    REPLACE_ON_MERGE = auto()  # the same, but only once the lesson's branch is merged
    BE_OUTDATED = auto()  # the lesson is deprecated, and points to the target
    MERGE = auto()  # the target takes the merged text
    CONFIRM = auto()  # the target takes the lesson's date and evidence
    DROP = auto()  # the target stands as it is, and the lesson adds nothing


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A lesson or a stored memory, with all that the rules ask about it."""

    note: Note
    said: datetime  # when it was last stated
    by_human: bool = False  # a person wrote, edited or approved it
    # Of a lesson:
    resembles_deleted: bool = False
    replacements: int = 0  # memories that its session has replaced so far
    # Of the memory that the verdict is about:
    successor: "Claim | None" = None  # the end of its chain of replacements, whatever its status
    challenged: "Claim | None" = None  # the active note against which it waits in Review

    @property
    def is_active(self) -> bool:
        return self.note.status == Status.ACTIVE

    @property
    def is_protected(self) -> bool:
        """Whether only the user may change the note: they wrote it, pinned it or made it a guard."""
        return self.by_human or self.note.pinned or self.note.guard

    @property
    def is_the_agents(self) -> bool:
        """Whether the agent said it, or read it in a command's output."""
        return self.note.said_by in (Speaker.ASSISTANT, Speaker.OUTPUT)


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


def decide(lesson: Claim, old: Claim | None, verdict: Ruling) -> Decision:
    """Choose what to do with a lesson, given the model's verdict and the memory that the verdict is about."""
    if old is None:
        return Decision(SettlingStep.ASK, reason=FORGOTTEN) if lesson.resembles_deleted else Decision(SettlingStep.ADD)
    if old.note.status == Status.DEPRECATED:
        return _meets_retired(lesson, old, verdict)
    if verdict.action == Action.CONFLICT:
        return _ask(lesson, old, f"It may contradict another memory. {verdict.reason}")
    if old.challenged and (decision := _joins_dispute(lesson, old, old.challenged, verdict)):
        return decision
    if verdict.action == Action.REPLACE:
        return _replaces(lesson, old, verdict)
    if lesson.by_human or _is_wider(lesson, old) or old.note.only_on_branch not in ("", lesson.note.branch):
        return Decision(SettlingStep.ADD, old.note.id)
    if verdict.action == Action.MERGE:
        return _extends(lesson, old, verdict)
    return Decision(SettlingStep.CONFIRM, old.note.id)


def _joins_dispute(lesson: Claim, waiting: Claim, challenged: Claim, verdict: Ruling) -> Decision | None:
    """Decide on a lesson that repeats or corrects a note in Review, if that bears on the note's rival too."""
    if verdict.action == Action.MERGE:
        return None
    if waiting.note.reason.startswith(_LACKS_THE_USERS_WORD) and _overrules(lesson, challenged):
        return _replaces(lesson, challenged, verdict)  # the user has now answered the question
    if verdict.action != Action.REPLACE or waiting.is_active:
        return None
    # Replacing a held note is no way round Review.
    if lesson.said >= waiting.said and _replaces(lesson, waiting, verdict).step == SettlingStep.REPLACE:
        return Decision(SettlingStep.TAKE_OVER_DISPUTE, challenged.note.id, waiting.note.reason)
    return _ask(lesson, challenged, waiting.note.reason)


def _replaces(lesson: Claim, old: Claim, verdict: Ruling) -> Decision:
    is_later = lesson.said >= old.said
    if lesson.note.only_on_branch != old.note.only_on_branch:
        # Each is true of its own checkout until the lesson's branch is merged.
        if lesson.note.only_on_branch and is_later and not _is_beyond_output(lesson, old):
            return Decision(SettlingStep.REPLACE_ON_MERGE, old.note.id)
        if old.note.only_on_branch:
            return Decision(SettlingStep.ADD, old.note.id)
    elif old.is_active and not old.is_protected and _is_agents_fix(lesson) and _is_agents_fix(old):
        # Each worked once, so the later need not be the right one.
        reason = f"It reverses another fix of the agent's. {verdict.reason}"
        return Decision(SettlingStep.FLAG, old.note.id, reason.strip())
    if old.is_active and not is_later:
        step = SettlingStep.FLAG if lesson.by_human else SettlingStep.BE_OUTDATED
        return Decision(step, old.note.id, "Something said later contradicts it.")
    if objection := _why_not_replace(lesson, old):
        return _ask(lesson, old, f"{objection} {verdict.reason}")
    return Decision(SettlingStep.REPLACE, old.note.id, verdict.reason)


def _why_not_replace(lesson: Claim, old: Claim) -> str:
    if old.is_protected and not _overrules(lesson, old):
        return WOULD_REPLACE
    if lesson.note.sessions:
        return _ONLY_INFERRED
    if _is_wider(old, lesson):
        return "It would be an exception to a memory that applies to every project."
    if _is_beyond_output(lesson, old):
        return _ONLY_OUTPUT
    if lesson.replacements >= MAX_REPLACEMENTS:
        return f"Its session has already replaced {MAX_REPLACEMENTS} memories."
    return ""


def _extends(lesson: Claim, old: Claim, verdict: Ruling) -> Decision:
    holds_elsewhere = _is_wider(old, lesson) or lesson.note.only_on_branch != old.note.only_on_branch
    if holds_elsewhere or not old.is_active or _is_beyond_output(lesson, old):
        return Decision(SettlingStep.ADD, old.note.id)
    if verdict.merge_is_sound:
        if old.is_protected:
            return Decision(SettlingStep.ASK_TO_MERGE, old.note.id, "It would extend a note that you wrote or edited.")
        return Decision(SettlingStep.MERGE, old.note.id)
    if looks_contradictory(old.note.content, lesson.note.content):
        step = SettlingStep.ASK if old.is_protected else SettlingStep.FLAG
        return Decision(step, old.note.id, "It may contradict another memory.")
    return Decision(SettlingStep.ADD, old.note.id)


def _meets_retired(lesson: Claim, retired: Claim, verdict: Ruling) -> Decision:
    latest = retired.successor or retired
    if latest.note.id == lesson.note.id:
        return Decision(SettlingStep.ADD)
    if verdict.action in (Action.KNOWN, Action.MERGE):
        return _repeats_retired(lesson, retired, latest, verdict)
    if latest.is_active and not _is_sibling(lesson, latest):
        return _ask(lesson, latest, "It contradicts a memory that has been replaced since.")
    if verdict.action == Action.CONFLICT and not retired.note.replaced_by and not lesson.by_human:
        return Decision(SettlingStep.ASK, reason=FORGOTTEN)
    return Decision(SettlingStep.ADD)


def _repeats_retired(lesson: Claim, retired: Claim, latest: Claim, verdict: Ruling) -> Decision:
    # Without `replaced_by`, the user retired this very statement. The agent may be repeating an outdated memory.
    goes_back = retired.note.replaced_by and not lesson.is_the_agents and lesson.said > latest.said
    if goes_back and _was_overturned(retired, latest):
        return _replaces(lesson, latest, verdict) if latest.is_active else Decision(SettlingStep.ADD)
    if lesson.by_human:
        return Decision(SettlingStep.ADD)
    if goes_back and not latest.is_active:
        return Decision(SettlingStep.ASK, reason=FORGOTTEN)
    return Decision(SettlingStep.DROP, latest.note.id)


def _ask(lesson: Claim, other: Claim, reason: str) -> Decision:
    """Send the lesson to Review. What the user saved stays active while it waits; what was mined does not."""
    return Decision(SettlingStep.FLAG if lesson.by_human else SettlingStep.ASK, other.note.id, reason.strip())


def _is_wider(one: Claim, other: Claim) -> bool:
    return one.note.project == GENERAL and other.note.project != GENERAL


def _is_agents_fix(claim: Claim) -> bool:
    return claim.note.kind == Kind.FIX and claim.is_the_agents


def _is_beyond_output(lesson: Claim, old: Claim) -> bool:
    """Return whether the lesson is from output, and the old note is not a fix or issue that output may correct."""
    return lesson.note.said_by == Speaker.OUTPUT and (
        old.note.kind not in OUTPUT_KINDS or old.note.said_by == Speaker.USER
    )


def _overrules(lesson: Claim, old: Claim) -> bool:
    """Return whether the user typed the lesson later than the old note, which even their own note then yields to."""
    would_spread = _is_wider(lesson, old) and (old.note.guard or old.note.pinned)
    return lesson.note.said_by == Speaker.USER and lesson.said > old.said and not would_spread


def _is_sibling(lesson: Claim, other: Claim) -> bool:
    """Return whether the two are compatible lessons of one session, which may each replace a part of one memory."""
    if not lesson.note.source_session or lesson.note.source_session != other.note.source_session:
        return False
    return not looks_contradictory(other.note.content, lesson.note.content)


def _was_overturned(retired: Claim, successor: Claim) -> bool:
    """Return whether the note was retired as wrong, and not merely folded into its successor."""
    sentence = rf"(?m)(?:^|[.!?] |[。！？]){re.escape(retired.note.content)}(?!\w|\.\d)"
    return retired.note.reason != COVERED and not re.search(sentence, successor.note.content)
