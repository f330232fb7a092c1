"""Finding what could be tidied, and notes whose files are gone. It only labels and proposes, and asks no model."""

import re
from datetime import timedelta
from pathlib import Path

from django.db.models import Q, QuerySet
from django.utils import timezone

from memories import projects, queries
from memories.curation import review
from memories.models import Match, Memory, Proposal, ProposalKind, Usage, WorkDay
from memories.notes.note import GENERAL, Status
from memories.search.neighbours import in_other_projects, looks_contradictory, nearest
from memories.search.terms import keywords_in, share_within
from memories.system.path_entries import alternatives, fixed_part

GONE_DAYS = 30
UNUSED_WORK_DAYS = 90
MOST_WAITING = 20  # of one kind, so that a large vault does not bury Review
COMPARED_AT_A_TIME = 50

_NUMBER = re.compile(r"\d+")


def run(*, compare: int = COMPARED_AT_A_TIME) -> None:
    """Make the proposals that are due. Only `compare` notes, newest first, are searched for duplicates in one run."""
    _propose_for_twins(compare)
    _propose_those_without_files()
    _propose_the_unused()


def _free_slots(kind: ProposalKind) -> int:
    return MOST_WAITING - sum(proposal.kind == kind for proposal in queries.open_proposals())


def _propose_for_twins(compare: int) -> None:
    """Propose to merge a project's near-duplicates, and to widen what another project has learned too."""
    room, room_to_widen = _free_slots(ProposalKind.MERGE), _free_slots(ProposalKind.WIDEN)
    for memory in Memory.objects.filter(needs_comparing=True).order_by("-key")[:compare]:
        if room <= 0:
            return
        near = [each for each in nearest(memory.as_note(), by_meaning=False) if each.project_id == memory.project_id]
        if twin := _twin_among(near, memory):
            room -= review.propose(ProposalKind.MERGE, [twin, memory], "One note could stand for both.")
        may_widen = room_to_widen > 0 and memory.project_id != GENERAL and not memory.only_on_branch
        if may_widen and (twin := _twin_among(in_other_projects(memory.as_note()), memory)):
            room_to_widen -= review.propose(ProposalKind.WIDEN, [twin, memory], "The first could apply everywhere.")
        Memory.objects.filter(key=memory.key, revision=memory.revision).update(needs_comparing=False)


def _twin_among(others: list[Memory], memory: Memory) -> Memory | None:
    return next((each for each in others if _say_the_same(memory, each)), None)


def _say_the_same(one: Memory, other: Memory) -> bool:
    """Return whether two memories are near-duplicates. A different number or a negation makes a correction."""
    if other.status != Status.ACTIVE or one.only_on_branch != other.only_on_branch:
        return False
    if other.id in one.contradicts or looks_contradictory(one.content, other.content):
        return False
    numbers, other_numbers = set(_NUMBER.findall(one.content)), set(_NUMBER.findall(other.content))
    if numbers - other_numbers and other_numbers - numbers:
        return False
    terms, other_terms = keywords_in(one.content), keywords_in(other.content)
    less, more = sorted([share_within(terms, set(other_terms)), share_within(other_terms, set(terms))])
    return less >= 0.55 and more >= 0.8


def _propose_those_without_files() -> None:
    today, room = timezone.localdate(), _free_slots(ProposalKind.PATHS_GONE)
    concerned = Memory.objects.filter(has_paths=True, only_on_branch="")
    for memory in concerned.filter(~Q(missing_paths=[]) | Q(missing_since__isnull=False)):
        row = Memory.objects.filter(key=memory.key)
        if set(memory.paths) != set(memory.missing_paths):
            if memory.missing_since:
                row.update(missing_since=None)
                review.withdraw(ProposalKind.PATHS_GONE, memory)
        elif not memory.missing_since:
            row.update(missing_since=today)
        elif room > 0 and today - memory.missing_since >= timedelta(days=GONE_DAYS):
            reason = f"Not in the repository since {memory.missing_since}: {', '.join(memory.paths)}"
            room -= review.propose(ProposalKind.PATHS_GONE, [memory], reason)


def _propose_the_unused() -> None:
    _withdraw_those_used_since()
    room = _free_slots(ProposalKind.UNUSED)
    reason = f"It has not matched anything in {UNUSED_WORK_DAYS} days of work in its project."
    for project in {GENERAL, *WorkDay.objects.values_list("project", flat=True).distinct()}:
        for memory in _unused_in(project):
            if room <= 0:
                return
            room -= review.propose(ProposalKind.UNUSED, [memory], reason)


def _withdraw_those_used_since() -> None:
    for proposal in Proposal.objects.filter(kind=ProposalKind.UNUSED, state=Proposal.State.OPEN):
        for memory in review.proposed_memories(proposal):
            if not _unused_in(memory.project_id).filter(key=memory.key).exists():
                review.withdraw(ProposalKind.UNUSED, memory)


def _unused_in(project: str) -> QuerySet[Memory]:
    """Return the memories that have long not matched, except pinned notes and guards, which need not."""
    worked = WorkDay.objects.all() if project == GENERAL else WorkDay.objects.filter(project=project)
    days = list(worked.order_by("-day").values_list("day", flat=True).distinct()[:UNUSED_WORK_DAYS])
    if len(days) < UNUSED_WORK_DAYS:
        return Memory.objects.none()
    since = days[-1]
    old = Memory.objects.active().filter(project=project, first_seen__lte=since, updated__lte=since)
    matched = Match.objects.filter(day__gte=since).values("memory_id")
    used = Usage.objects.filter(last_used__date__gte=since).values("memory_id")
    return old.filter(pinned=False, guard=False).exclude(id__in=matched).exclude(id__in=used).order_by("importance")


def record_missing_paths() -> None:
    """Record, for each memory, which of its `paths` no checkout of its project has."""
    with_paths = Memory.objects.filter(has_paths=True)
    for project in list(with_paths.values_list("project", flat=True).distinct()):
        # With no checkout to look at, nothing follows either way.
        roots = projects.checkouts(project)
        if not roots:
            continue
        for key, paths, was in list(with_paths.filter(project=project).values_list("key", "paths", "missing_paths")):
            missing = [entry for entry in paths if all(_is_gone(path, roots) for path in alternatives(entry))]
            if missing != was:
                Memory.objects.filter(key=key).update(missing_paths=missing)


def _is_gone(path: str, roots: list[Path]) -> bool:
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        return False  # outside the repository
    if path.rpartition("/")[2].startswith(".env"):
        return False  # never committed, so most checkouts lack it
    path = fixed_part(path)  # walking a whole tree for a glob costs too much, so only its folder is checked
    try:
        return not any((root / path).exists() for root in roots)
    except (OSError, ValueError):
        return False
