"""Review: the held memories, conflicts and proposals that wait for the user, as questions with answers.

The admin and the terminal ask and settle alike. A proposal is something that memem never does by itself.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import Truncator

from memories import queries, services
from memories.curation import rule_files
from memories.curation.instruction_files import LineEdit
from memories.errors import MememError
from memories.models import Event, Memory, Proposal, ProposalKind, Revision
from memories.notes.note import GENERAL, Status
from memories.services import ActionResult, memory_count
from memories.vault import audit, general, screening, succession, writer

# Words the parts of a merge as one title and text, or gives None to have their texts joined.
Combine = Callable[[Sequence[Memory]], tuple[str, str] | None]

PROPOSAL_SETTLED = "proposal"  # an event's `op`
SETTLED = "That one has been settled already."
CHANGED = "Those memories have changed since they were shown; look at them again."

_RIVALS_NAMED = 3  # in a warning
_RIVAL_CHARS = 300
_ACCEPT_LABELS: dict[str, str] = {
    ProposalKind.MERGE: "Merge them",
    ProposalKind.WIDEN: "Apply it in every project",
    ProposalKind.PIN: "Pin it",
    ProposalKind.GUARD: "Make it a guard",
    ProposalKind.SHARED_OUTDATED: "Mend the copy",
}
_ACCEPT_ACTIONS: dict[str, Callable[[Sequence[Memory]], ActionResult]] = {
    ProposalKind.PIN: services.pin_memories,
    ProposalKind.GUARD: services.guard_memories,
}


@dataclass(frozen=True)
class ReviewAnswer:
    choice: str
    key: str  # on the keyboard; it means the same in every question, and is not the beginning of another
    label: str


@dataclass(frozen=True)
class ReviewSide:
    label: str
    memory: Memory


@dataclass(frozen=True)
class ReviewQuestion:
    kind: str  # "held", "conflict", or a proposal's kind
    reason: str
    sides: list[ReviewSide]
    answers: list[ReviewAnswer]
    subject: Memory | None  # the one to edit or reject
    proposal: Proposal | None = None
    diff: str = ""  # what accepting it writes to a file of the user's

    @property
    def memories(self) -> list[Memory]:
        return [side.memory for side in self.sides]


def propose(kind: ProposalKind, memories: Sequence[Memory], reason: str, *, subject: str = "") -> bool:
    """Put a proposal into Review, unless it was ever made before. Returns whether it is new.

    `subject` tells apart proposals of one kind about the same memories, such as a branch or a shared file.
    """
    ids = sorted(memory.id for memory in memories)
    identity = hashlib.sha256("\n".join([kind.value, subject, *ids]).encode()).hexdigest()
    values = {"kind": kind, "memory_ids": ids, "subject": subject, "reason": reason}
    _, is_new = Proposal.objects.get_or_create(identity=identity, defaults=values)
    return is_new


def withdraw(kind: ProposalKind, memory: Memory) -> None:
    """Delete the open proposals of this kind about one memory. They may be made again."""
    for proposal in Proposal.objects.filter(kind=kind, state=Proposal.State.OPEN, memory_ids=[memory.id]):
        proposal.delete()


def follow_shared_copies() -> None:
    """Ask about the shared copies that are out of date, and stop asking about those that no longer are."""
    outdated = list(rule_files.outdated_copies())
    for each in outdated:
        shown = each.successor or each.source
        propose(ProposalKind.SHARED_OUTDATED, [shown] if shown else [], each.reason, subject=each.subject)
    rule_files.withdraw_mended(outdated)


def inbox() -> QuerySet[Memory]:
    """Return the memories that are held, or active and in conflict."""
    return Memory.objects.filter(needs_review=True).order_by("key")


def open_questions() -> Iterator[ReviewQuestion]:
    """Yield each question as it stands when its turn comes, since one answer may settle the next question too."""
    asked: set[int] = set()
    for key in list(inbox().values_list("key", flat=True)):
        if key not in asked and (memory := inbox().filter(key=key).first()):
            question = question_about_memory(memory)
            asked.update(each.key for each in question.memories if each.project_id == memory.project_id)
            yield question
    for proposal in queries.open_proposals():
        if proposal in queries.open_proposals():
            yield question_about_proposal(proposal)


def refreshed_question(question: ReviewQuestion) -> ReviewQuestion | None:
    """Return the question as it stands now, or None if it has been settled."""
    if question.proposal:
        is_open = question.proposal in queries.open_proposals()
        return question_about_proposal(question.proposal) if is_open else None
    assert question.subject
    keys = [each.key for each in question.memories]
    memory = inbox().filter(key__in=keys, project=question.subject.project_id).first()
    return question_about_memory(memory) if memory else None


def question_about_memory(memory: Memory) -> ReviewQuestion:
    """Build the question about a held memory, or about all the sides of its conflict."""
    newest, *older = memories = _conflict_of(memory)
    subject = next((each for each in memories if each.needs_review and each.project_id == memory.project_id), memory)
    reason = subject.reason or "Its note says that it is held."
    if not older:
        answers = [ReviewAnswer("new", "k", "Keep it"), ReviewAnswer("reject", "r", "Reject")]
        if memory.reason.startswith(general.TOO_WIDE) and (origin := general.origin_of(memory.as_note())):
            answers.insert(0, ReviewAnswer("narrow", "p", f"Keep it in {origin} only"))
        return ReviewQuestion("held", reason, [ReviewSide("", memory)], answers, subject)
    sides = [ReviewSide("New", newest)]
    answers = [ReviewAnswer("new", "n", "Keep the new")]
    if len(older) == 1:
        sides.append(ReviewSide("Old", older[0]))
        answers += [ReviewAnswer("old", "o", "Keep the old"), ReviewAnswer("both", "b", "Keep both")]
    else:
        for number, rival in enumerate(older, 1):
            sides.append(ReviewSide(f"Old {number}", rival))
            key = str(number).zfill(len(str(len(older))))
            answers.append(ReviewAnswer("old" if number == 1 else f"old{number}", key, f"Keep old {number}"))
        answers.append(ReviewAnswer("both", "b", "Keep all"))
    answers.append(ReviewAnswer("reject", "r", f"Reject the {sides[memories.index(subject)].label.lower()}"))
    return ReviewQuestion("conflict", reason, sides, answers, subject)


def question_about_proposal(proposal: Proposal) -> ReviewQuestion:
    memories = list(Memory.objects.filter(id__in=proposal.memory_ids).order_by("created", "key"))
    reason, diff = f"{proposal}. {proposal.reason}", ""
    answers = [ReviewAnswer("accept", "a", _ACCEPT_LABELS.get(proposal.kind, "Deprecate it"))]
    if proposal.kind == ProposalKind.INSTRUCTION:
        edit = LineEdit.model_validate_json(proposal.subject)
        reason, diff = f"{edit.file}, line {edit.number}. {proposal.reason}", edit.diff
        answers = [ReviewAnswer("accept", "w", "Write this edit")]
        if memories:
            answers.append(ReviewAnswer("line", "l", "Keep the line, and deprecate the note"))
    answers.append(ReviewAnswer("dismiss", "d", "Dismiss"))
    sides = [ReviewSide("", memory) for memory in memories]
    return ReviewQuestion(proposal.kind, reason, sides, answers, next(reversed(memories), None), proposal, diff)


def stated_at(memory: Memory) -> datetime:
    """Return when a memory was said, or else the start of the day of its last update."""
    return memory.said_at or timezone.make_aware(datetime.combine(memory.updated, time()))


def version_stamp(memories: Sequence[Memory]) -> str:
    """Return a string that changes when any of these memories is exchanged or reworded."""
    return " ".join(f"{each.key}:{each.as_note().digest}" for each in memories)


def settle(question: ReviewQuestion, choice: str, *, combine: Combine | None = None) -> ActionResult:
    """Act on an answer, as one change set."""
    choices = [answer.choice for answer in question.answers]
    if choice not in choices:
        raise MememError(f"{choice!r} is no answer to that; choose from {', '.join(choices)}.")
    title = f"“{question.subject.title}”" if question.subject else "a proposal"
    with audit.action(f"the review of {title}") as changes:
        if question.proposal:
            result = _settle_proposal(question.proposal, question.memories, choice, combine)
        else:
            result = _settle_conflict(question, choice, choices.index(choice))
    result.change = changes.id if changes.wrote else ""
    return result


def undo_settling(change: writer.Change, step: Event) -> None:
    """Give a proposal the state that it had before this step."""
    assert step.before
    if proposal := Proposal.objects.filter(pk=step.before["proposal"]).first():
        if proposal.kind == ProposalKind.INSTRUCTION:
            edit = LineEdit.model_validate_json(proposal.subject)
            if proposal.state == Proposal.State.ACCEPTED and not edit.number:
                LineEdit(file=edit.file, old=edit.new, new=edit.old).write()
            elif step.before["state"] == Proposal.State.ACCEPTED:  # an undo is being undone
                edit.write()
        _set_state(change, proposal, step.before["state"])


def _conflict_of(memory: Memory) -> list[Memory]:
    """Return this memory, its rivals and theirs, newest first. A conflict does not spread through `general`."""
    sides = [memory]
    for side in sides:  # which grows as rivals are found
        if side.project_id != memory.project_id:
            continue
        for rival in services.rivals_of(side):
            asks_for_itself = rival.needs_review and rival.project_id not in (memory.project_id, GENERAL)
            if rival not in sides and not asks_for_itself:
                sides.append(rival)
    return sorted(sides, key=lambda each: (stated_at(each), each.key), reverse=True)


def _settle_conflict(question: ReviewQuestion, choice: str, position: int) -> ActionResult:
    """Settle a conflict or a held memory. The answers that keep one side are in the order of the sides."""
    subject, memories = question.subject, question.memories
    assert subject
    # A project's answer is no answer for the others, so it leaves `general` alone.
    own = [each for each in memories if each.project_id != GENERAL or subject.project_id == GENERAL]
    ids = [each.id for each in own]
    with writer.change(audit.USER) as change:
        now = list(map(writer.refreshed, _conflict_of(writer.refreshed(subject))))
        if not inbox().filter(id__in=ids).exists():
            raise MememError(SETTLED)
        if version_stamp(now) != version_stamp(memories):
            raise MememError(CHANGED)
        if choice == "reject":
            change.deprecate(subject, reason="Rejected in review.")
            return ActionResult(f"Rejected “{subject.title}”.", changed=[subject.id])
        if choice == "narrow":
            moved = change.update(subject, project=general.origin_of(subject.as_note()))
            return ActionResult(f"Moved “{moved.title}” to {moved.project_id}.", changed=ids)
        if choice == "both":
            for memory in own:
                _keep(change, memory)
            return ActionResult(f"Kept {memory_count(memories)}.", changed=ids)
        kept = memories[position] if len(memories) > 1 else subject
        return ActionResult(_keep_one(change, kept, own, is_general_spared=own != memories), changed=ids)


def _keep_one(change: writer.Change, kept: Memory, own: list[Memory], *, is_general_spared: bool) -> str:
    """Deprecate the project's other sides in favour of this one, and say so."""
    losers = [each for each in own if each != kept]
    remark = ""
    if kept in own:
        # A note inherits from those that it corrects, and not from a correction that the user turns down.
        corrected = [each for each in losers if kept.status == Status.HELD or stated_at(each) <= stated_at(kept)]
        kept = services.supersede(change, corrected, _keep(change, kept))
        remark = " What is in general stays as it is, for the other projects." if is_general_spared else ""
    for memory in losers:
        change.deprecate(memory, successor=kept)
    return f"Kept “{kept.title}”" + (f", and deprecated {memory_count(losers)}." if losers else ".") + remark


def _keep(change: writer.Change, memory: Memory) -> Memory:
    """Approve a memory. One that was only challenged loses its conflict links and is otherwise left as it is."""
    if memory.status == Status.ACTIVE and not memory.needs_review:
        change.unlink_conflicts(memory)
        return change.update(memory, contradicts=[])
    return services.approve(change, memory)


def _settle_proposal(proposal: Proposal, memories: list[Memory], choice: str, combine: Combine | None) -> ActionResult:
    if proposal not in queries.open_proposals():
        raise MememError(SETTLED)
    match choice, proposal.kind:
        case "dismiss", ProposalKind.BRANCH_ABANDONED:
            services.edit_memory(memories[0], only_on_branch="", replaces_on_merge=[])
            result = ActionResult("Dismissed. What was tied to the branch now holds everywhere.")
            result.changed = proposal.memory_ids
        case "dismiss", _:
            result = ActionResult("Dismissed. It will not be proposed again.")
        case _, ProposalKind.SHARED_OUTDATED:
            return ActionResult(rule_files.mend(proposal.subject))  # the file is the repository's, so git undoes this
        case _, ProposalKind.MERGE:
            result = services.merge_memories(memories, text=combine(memories) if combine else None)
        case _, ProposalKind.WIDEN:
            result = _widen(*memories)
        case "accept", ProposalKind.INSTRUCTION:
            edit = LineEdit.model_validate_json(proposal.subject)
            edit.write()
            result = ActionResult(f"Changed the line in {edit.file}. Nothing is staged or committed.")
        case _:
            result = _ACCEPT_ACTIONS.get(proposal.kind, services.deprecate_memories)(memories)
    if result.failures:
        raise MememError(result.failures[0])
    with writer.change(audit.USER) as change:
        _set_state(change, proposal, Proposal.State.ACCEPTED if choice == "accept" else Proposal.State.DISMISSED)
    return result


def _widen(first: Memory, second: Memory) -> ActionResult:
    """Move the first to `general`, where it stands for the second too."""
    with writer.change(audit.USER) as change:
        wide = general.widened(first.as_note())
        change.update(first, project=GENERAL, tags=wide.tags, cues=wide.cues, branch="", evidence="")
        first = services.approve(change, first)
        change.update(first, **first.as_note().changes_to(succession.successor(first.as_note(), [second.as_note()])))
        change.deprecate(second, successor=first)
    return ActionResult(f"“{first.title}” now applies in every project.", changed=[first.id, second.id])


def _set_state(change: writer.Change, proposal: Proposal, state: str) -> None:
    before = {"proposal": proposal.pk, "state": proposal.state}
    Proposal.objects.filter(pk=proposal.pk).update(state=state)
    change.record(PROPOSAL_SETTLED, str(proposal), before, before | {"state": state})


def dispute_warning(memory: Memory, project: str = "", *, briefly: bool = False) -> str:
    """Return what the agent is told beside a note in an open conflict, or nothing. `briefly` names rivals by title.

    `project` is the one that the note is given in. A general note may be disputed there and nowhere else.
    """
    rivals = services.rivals_of(memory) if memory.contradicts else []
    if project and memory.project_id == GENERAL:  # its file names no project's note
        waiting = _waiting_in(settings.MEMEM.dir, Revision.current(), project)
        rivals += [each for each in waiting if memory.id in each.contradicts]
    names = []
    for rival in rivals:
        if not (rival.needs_review or memory.needs_review):
            continue
        # Held text may be meant to steer, or be anyone's output.
        is_unsafe = rival.status == Status.HELD and (rival.said_by == "output" or screening.objection(rival.as_note()))
        if is_unsafe or rival.project_id not in (memory.project_id, project, GENERAL):
            names.append("another note")
        else:
            text = Truncator(" ".join((rival.title if briefly else rival.content).split())).chars(_RIVAL_CHARS)
            names.append(f"[{rival.short_id}, {rival.updated}]: “{text}”")
    listed = " and by ".join(list(dict.fromkeys(names))[:_RIVALS_NAMED])
    advice = "" if briefly else " The user has not settled which holds; ask before you rely on either."
    return f"(Disputed by {listed}.{advice})" if names else ""


@lru_cache(maxsize=32)
def _waiting_in(state_dir: Path, revision: int, project: str) -> list[Memory]:
    """Return the project's notes in Review. A prompt asks this for each general note that it weighs."""
    return list(Memory.objects.filter(needs_review=True, project=project))
