"""Review as questions with answers, so that the admin and the terminal ask and settle alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from memories import proposals, review, services
from memories.curation import actions
from memories.curation.actions import Outcome
from memories.errors import MememError
from memories.models import Memory, Proposal, ProposalKind
from memories.storage import changesets, writer
from memories.storage.audit import USER

# Words the parts of a merge as one title and text, or gives None to have their texts joined.
Combine = Callable[[Sequence[Memory]], tuple[str, str] | None]

SETTLED = "That one has been settled already."
CHANGED = "Those memories have changed since they were shown; look at them again."

_ACCEPTING = {
    ProposalKind.MERGE: "Merge them",
    ProposalKind.PIN: "Pin it",
    ProposalKind.GUARD: "Make it a guard",
    ProposalKind.SHARED_OUTDATED: "I have seen to it",
}


@dataclass(frozen=True)
class Answer:
    choice: str
    key: str  # on the keyboard
    label: str


@dataclass(frozen=True)
class Side:
    label: str
    memory: Memory


@dataclass(frozen=True)
class Question:
    kind: str  # "held", "conflict", or a proposal's kind
    reason: str
    sides: list[Side]
    answers: list[Answer]
    subject: Memory | None  # the one to edit or reject
    proposal: Proposal | None = None

    @property
    def memories(self) -> list[Memory]:
        return [side.memory for side in self.sides]


def waiting() -> Iterator[Question]:
    """Each as it stands when its turn comes, since one answer may settle the next question too."""
    asked: set[int] = set()
    for key in list(review.inbox().values_list("key", flat=True)):
        if key not in asked and (memory := review.inbox().filter(key=key).first()):
            question = about_memory(memory)
            asked.update(each.key for each in question.memories)
            yield question
    for proposal in proposals.waiting():
        if proposal in proposals.waiting():
            yield about_proposal(proposal)


def afresh(question: Question) -> Question | None:
    """The question as it stands now, if it is still open."""
    if question.proposal:
        return about_proposal(question.proposal) if question.proposal in proposals.waiting() else None
    memory = review.inbox().filter(key__in=[each.key for each in question.memories]).first()
    return about_memory(memory) if memory else None


def about_memory(memory: Memory) -> Question:
    memories = review.dispute_of(memory)
    subject = review.challenger(memories)
    reason = subject.reason or "Its note says that it is held."
    if len(memories) == 1:
        answers = [Answer("new", "n", "Keep it"), Answer("reject", "r", "Reject")]
        return Question("held", reason, [Side("", memory)], answers, subject)
    sides = [Side("New", memories[0])]
    answers = [Answer("new", "n", "Keep the new")]
    if len(memories) == 2:
        sides.append(Side("Old", memories[1]))
        answers += [Answer("old", "o", "Keep the old"), Answer("both", "b", "Keep both")]
    else:
        for number, older in enumerate(memories[1:], 1):
            sides.append(Side(f"Old {number}", older))
            answers.append(Answer("old" if number == 1 else f"old{number}", str(number), f"Keep old {number}"))
        answers.append(Answer("both", "b", "Keep all"))
    answers.append(Answer("reject", "r", f"Reject the {sides[memories.index(subject)].label.lower()}"))
    return Question("conflict", reason, sides, answers, subject)


def about_proposal(proposal: Proposal) -> Question:
    memories = proposals.memories_of(proposal)
    accepting = _ACCEPTING.get(ProposalKind(proposal.kind), "Deprecate it")
    answers = [Answer("accept", "a", accepting), Answer("dismiss", "d", "Dismiss")]
    sides = [Side("", memory) for memory in memories]
    subject = memories[-1] if memories else None
    return Question(proposal.kind, f"{proposal}. {proposal.reason}", sides, answers, subject, proposal)


def settle(question: Question, choice: str, *, combine: Combine | None = None) -> Outcome:
    """Act on an answer, as one change set."""
    choices = [answer.choice for answer in question.answers]
    if choice not in choices:
        raise MememError(f"{choice!r} is no answer to that; choose from {', '.join(choices)}.")
    title = f"“{question.subject.title}”" if question.subject else "a proposal"
    with changesets.action(f"the review of {title}") as changes:
        if question.proposal:
            outcome = _settle_proposal(question.proposal, question.memories, choice, combine)
        else:
            outcome = _settle_dispute(question, choice, choices.index(choice))
    outcome.change = changes.id
    return outcome


def _settle_dispute(question: Question, choice: str, place: int) -> Outcome:
    assert question.subject
    memories = question.memories
    with writer.change(USER):
        _check_as_shown(question.subject, memories)
        if choice == "reject":
            review.reject(question.subject)
            return Outcome(f"Rejected “{question.subject.title}”.", changed=[question.subject.id])
        if choice == "both":
            review.keep_all(memories)
            return Outcome(f"Kept {actions.counted(memories)}.", changed=[each.id for each in memories])
        review.keep_only(memories[place], memories)  # the answers that keep one are in the order of the sides
    retired = f", and deprecated {actions.counted(memories[1:])}" if memories[1:] else ""
    return Outcome(f"Kept “{memories[place].title}”{retired}.", changed=[each.id for each in memories])


def _check_as_shown(subject: Memory, shown: Sequence[Memory]) -> None:
    """The user may take their time, and an answer is about what they read."""
    now = [writer.refreshed(each) for each in review.dispute_of(writer.refreshed(subject))]
    if not any(each.needs_review for each in now):
        raise MememError(SETTLED)
    if versions(now) != versions(shown):
        raise MememError(CHANGED)


def versions(memories: Sequence[Memory]) -> str:
    """Differs if any of these memories is another, or says something else."""
    return " ".join(f"{each.key}:{each.as_note().digest}" for each in memories)


def _settle_proposal(proposal: Proposal, memories: list[Memory], choice: str, combine: Combine | None) -> Outcome:
    if proposal not in proposals.waiting():
        raise MememError(SETTLED)
    if choice == "dismiss":
        outcome, state = _dismiss(proposal, memories), Proposal.State.DISMISSED
    else:
        outcome, state = _accept(proposal, memories, combine), Proposal.State.ACCEPTED
    if outcome.failures:
        raise MememError(outcome.failures[0])
    with writer.change(USER) as change:
        proposals.settle(change, proposal, state)
    return outcome


def _accept(proposal: Proposal, memories: list[Memory], combine: Combine | None) -> Outcome:
    match proposal.kind:
        case ProposalKind.MERGE:
            return actions.merge(memories, text=combine(memories) if combine else None)
        case ProposalKind.PIN:
            return actions.pin(memories)
        case ProposalKind.GUARD:
            return actions.guard(memories)
        case ProposalKind.SHARED_OUTDATED:
            return Outcome("Noted. `memem share` rewrites the shared copy.")
    return actions.deprecate(memories)


def _dismiss(proposal: Proposal, memories: list[Memory]) -> Outcome:
    if proposal.kind != ProposalKind.BRANCH_ABANDONED:
        return Outcome("Dismissed. It will not be proposed again.")
    for memory in memories:
        services.edit_memory(memory, only_on_branch="", replaces_on_merge=[])
    return Outcome("Dismissed. What was tied to the branch now holds everywhere.", changed=proposal.memory_ids)
