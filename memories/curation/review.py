"""Review: the held memories, conflicts and proposals that wait for the user, as questions with answers.

The admin and the terminal ask and settle alike. A proposal is something that memem never does by itself.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time

from django.db.models import QuerySet
from django.utils import timezone

from memories import queries, services
from memories.curation import rule_files
from memories.curation.instruction_files import LineEdit
from memories.errors import MememError
from memories.models import Event, Memory, Proposal, ProposalKind
from memories.notes.note import GENERAL, Status
from memories.services import ActionResult, memory_count
from memories.vault import audit, general, succession, writer

# Words the parts of a merge as one title and text, or gives None to have their texts joined.
Combine = Callable[[Sequence[Memory]], tuple[str, str] | None]

PROPOSAL_SETTLED = "proposal"  # an event's `op`
SETTLED = "That one has been settled already."
CHANGED = "Those memories have changed since they were shown; look at them again."

_ACCEPT_LABELS: dict[str, str] = {
    ProposalKind.MERGE: "Merge them",
    ProposalKind.WIDEN: "Apply it in every project",
    ProposalKind.PIN: "Pin it",
    ProposalKind.GUARD: "Make it a guard",
    ProposalKind.SHARED_OUTDATED: "Mend the copy",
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
    """Delete the open proposals of this kind about a memory. They may be made again."""
    for proposal in Proposal.objects.filter(kind=kind, state=Proposal.State.OPEN):
        if memory.id in proposal.memory_ids:
            proposal.delete()


def proposed_memories(proposal: Proposal) -> list[Memory]:
    return list(Memory.objects.filter(id__in=proposal.memory_ids).order_by("created", "key"))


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
    memory = (
        inbox().filter(key__in=[each.key for each in question.memories], project=question.subject.project_id).first()
    )
    return question_about_memory(memory) if memory else None


def question_about_memory(memory: Memory) -> ReviewQuestion:
    """Build the question about a held memory, or about all the sides of its conflict."""
    memories = _conflict_of(memory)
    subject = next((each for each in memories if each.needs_review and each.project_id == memory.project_id), memory)
    reason = subject.reason or "Its note says that it is held."
    if len(memories) == 1:
        answers = [ReviewAnswer("new", "k", "Keep it"), ReviewAnswer("reject", "r", "Reject")]
        if memory.reason.startswith(general.TOO_WIDE) and (origin := general.origin_of(memory.as_note())):
            answers.insert(0, ReviewAnswer("narrow", "p", f"Keep it in {origin} only"))
        return ReviewQuestion("held", reason, [ReviewSide("", memory)], answers, subject)
    sides = [ReviewSide("New", memories[0])]
    answers = [ReviewAnswer("new", "n", "Keep the new")]
    if len(memories) == 2:
        sides.append(ReviewSide("Old", memories[1]))
        answers += [ReviewAnswer("old", "o", "Keep the old"), ReviewAnswer("both", "b", "Keep both")]
    else:
        for number, older in enumerate(memories[1:], 1):
            choice = "old" if number == 1 else f"old{number}"
            sides.append(ReviewSide(f"Old {number}", older))
            key = str(number).zfill(len(str(len(memories) - 1)))
            answers.append(ReviewAnswer(choice, key, f"Keep old {number}"))
        answers.append(ReviewAnswer("both", "b", "Keep all"))
    subject_label = sides[memories.index(subject)].label
    answers.append(ReviewAnswer("reject", "r", f"Reject the {subject_label.lower()}"))
    return ReviewQuestion("conflict", reason, sides, answers, subject)


def question_about_proposal(proposal: Proposal) -> ReviewQuestion:
    memories = proposed_memories(proposal)
    if proposal.kind == ProposalKind.INSTRUCTION:
        return _question_about_line(proposal, memories)
    accept_label = _ACCEPT_LABELS.get(proposal.kind, "Deprecate it")
    answers = [ReviewAnswer("accept", "a", accept_label), ReviewAnswer("dismiss", "d", "Dismiss")]
    sides = [ReviewSide("", memory) for memory in memories]
    subject = memories[-1] if memories else None
    return ReviewQuestion(proposal.kind, f"{proposal}. {proposal.reason}", sides, answers, subject, proposal)


def _question_about_line(proposal: Proposal, memories: list[Memory]) -> ReviewQuestion:
    edit = LineEdit.model_validate_json(proposal.subject)
    answers = [ReviewAnswer("accept", "w", "Write this edit"), ReviewAnswer("dismiss", "d", "Dismiss")]
    if memories:
        answers.insert(1, ReviewAnswer("line", "l", "Keep the line, and deprecate the note"))
    sides = [ReviewSide("", memory) for memory in memories]
    reason = f"{edit.file}, line {edit.number}. {proposal.reason}"
    return ReviewQuestion(proposal.kind, reason, sides, answers, next(iter(memories), None), proposal, edit.diff)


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
                edit.reversed().write()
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
    assert question.subject
    memories = question.memories
    # A project's answer is no answer for the others, so it leaves `general` alone.
    own = [each for each in memories if each.project_id != GENERAL or question.subject.project_id == GENERAL]
    ids = [each.id for each in own]
    with writer.change(audit.USER) as change:
        _check_as_shown(question.subject, memories)
        if choice == "reject":
            change.deprecate(question.subject, reason="Rejected in review.")
            return ActionResult(f"Rejected “{question.subject.title}”.", changed=[question.subject.id])
        if choice == "narrow":
            moved = change.update(question.subject, project=general.origin_of(question.subject.as_note()))
            return ActionResult(f"Moved “{moved.title}” to {moved.project_id}.", changed=ids)
        if choice == "both":
            for memory in own:
                _keep(change, memory)
            return ActionResult(f"Kept {memory_count(memories)}.", changed=ids)
        kept = memories[0] if len(memories) == 1 else memories[position]
        losers = [each for each in own if each != kept]
        # A note inherits from those that it corrects, and not from a correction that the user turns down.
        corrected = [each for each in losers if kept.status == Status.HELD or stated_at(each) <= stated_at(kept)]
        if kept in own:
            kept = services.supersede(change, corrected, _keep(change, kept))
        for memory in losers:
            change.deprecate(memory, successor=kept)
    message = f"Kept “{kept.title}”" + (f", and deprecated {memory_count(losers)}." if losers else ".")
    if kept in own and own != memories:
        message += " What is in general stays as it is, for the other projects."
    return ActionResult(message, changed=ids)


def _check_as_shown(subject: Memory, shown: Sequence[Memory]) -> None:
    """Refuse an answer if the memories have changed since the user read them."""
    now = [writer.refreshed(each) for each in _conflict_of(writer.refreshed(subject))]
    if not any(each.needs_review for each in now):
        raise MememError(SETTLED)
    if version_stamp(now) != version_stamp(shown):
        raise MememError(CHANGED)


def _keep(change: writer.Change, memory: Memory) -> Memory:
    """Approve a memory. One that was only challenged loses its conflict links and is otherwise left as it is."""
    if memory.status == Status.ACTIVE and not memory.needs_review:
        change.unlink_conflicts(memory)
        return change.update(memory, contradicts=[])
    return services.approve(change, memory)


def _settle_proposal(proposal: Proposal, memories: list[Memory], choice: str, combine: Combine | None) -> ActionResult:
    if proposal not in queries.open_proposals():
        raise MememError(SETTLED)
    if choice == "dismiss":
        result, state = _dismiss(proposal, memories), Proposal.State.DISMISSED
    elif choice == "line":
        result, state = services.deprecate_memories(memories), Proposal.State.DISMISSED
    elif proposal.kind == ProposalKind.SHARED_OUTDATED:
        return _mend_copy(proposal)
    else:
        result, state = _accept(proposal, memories, combine), Proposal.State.ACCEPTED
    if result.failures:
        raise MememError(result.failures[0])
    with writer.change(audit.USER) as change:
        _set_state(change, proposal, state)
    return result


def _accept(proposal: Proposal, memories: list[Memory], combine: Combine | None) -> ActionResult:
    match proposal.kind:
        case ProposalKind.MERGE:
            return services.merge_memories(memories, text=combine(memories) if combine else None)
        case ProposalKind.WIDEN:
            return _widen(*memories)
        case ProposalKind.INSTRUCTION:
            edit = LineEdit.model_validate_json(proposal.subject)
            edit.write()
            return ActionResult(f"Changed the line in {edit.file}. Nothing is staged or committed.")
        case ProposalKind.PIN:
            return services.pin_memories(memories)
        case ProposalKind.GUARD:
            return services.guard_memories(memories)
    return services.deprecate_memories(memories)


def _mend_copy(proposal: Proposal) -> ActionResult:
    """The file is the repository's, so git takes this back and not undo. The proposal may then be made again."""
    outdated = next((each for each in rule_files.outdated_copies() if each.subject == proposal.subject), None)
    message = outdated.mend() if outdated else "That copy has been seen to already."
    proposal.delete()
    return ActionResult(message)


def _widen(first: Memory, second: Memory) -> ActionResult:
    """Move the first to `general`, where it stands for the second too."""
    with writer.change(audit.USER) as change:
        wide = general.widened(first.as_note())
        change.update(first, project=GENERAL, tags=wide.tags, cues=wide.cues, branch="", evidence="")
        first = services.approve(change, first)
        change.update(first, **first.as_note().changes_to(succession.successor(first.as_note(), [second.as_note()])))
        change.deprecate(second, successor=first)
    return ActionResult(f"“{first.title}” now applies in every project.", changed=[first.id, second.id])


def _dismiss(proposal: Proposal, memories: list[Memory]) -> ActionResult:
    if proposal.kind != ProposalKind.BRANCH_ABANDONED:
        return ActionResult("Dismissed. It will not be proposed again.")
    for memory in memories:
        services.edit_memory(memory, only_on_branch="", replaces_on_merge=[])
    return ActionResult("Dismissed. What was tied to the branch now holds everywhere.", changed=proposal.memory_ids)


def _set_state(change: writer.Change, proposal: Proposal, state: str) -> None:
    before = {"proposal": proposal.pk, "state": proposal.state}
    Proposal.objects.filter(pk=proposal.pk).update(state=state)
    change.record(PROPOSAL_SETTLED, str(proposal), before, before | {"state": state})
