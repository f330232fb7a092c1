"""Finding what could be tidied, and notes whose files are gone. It only labels and proposes, and asks no model."""

import os
import re
from collections import Counter
from datetime import timedelta
from functools import cache, partial
from itertools import product
from pathlib import Path

from django.db.models import Q
from django.utils import timezone

from memories import projects, queries
from memories.curation import review
from memories.models import Match, Memory, Proposal, ProposalKind, Usage, WorkDay
from memories.notes.note import GENERAL, Status
from memories.search import bans
from memories.search.neighbours import in_other_projects, looks_contradictory, nearest
from memories.search.terms import keywords_in, share_within
from memories.system.path_entries import alternatives, fixed_part

GONE_DAYS = 30
UNUSED_WORK_DAYS = 90
MOST_WAITING = 20  # of one kind, so that a large vault does not bury Review
COMPARED_AT_A_TIME = 50

_NUMBER = re.compile(r"\d+")
_NOT_IN_CHECKOUTS = re.compile(r"^[/~]|(?:^|/)(?:\.\.(?:/|$)|\.env[^/]*$)")  # outside them, or never committed


def run(*, compare: int = COMPARED_AT_A_TIME) -> None:
    """Make the proposals that are due. Only `compare` notes, newest first, are searched for duplicates in one run."""
    room = Counter(dict.fromkeys(ProposalKind.values, MOST_WAITING))
    room.subtract(proposal.kind for proposal in queries.open_proposals())
    _propose_for_twins(compare, room)
    _propose_those_without_files(room)
    _propose_the_unused(room)


def _offer(room: Counter[str], kind: ProposalKind, memories: list[Memory], reason: str) -> None:
    if room[kind] > 0:
        room[kind] -= review.propose(kind, memories, reason)


def _propose_for_twins(compare: int, room: Counter[str]) -> None:
    """Propose to merge a project's near-duplicates, and to widen what another project has learned too."""
    for memory in Memory.objects.filter(needs_comparing=True).order_by("-key")[:compare]:
        if room[ProposalKind.MERGE] <= 0:
            return
        says_the_same = partial(_say_the_same, memory)
        if twin := next(filter(says_the_same, neighbours_of(memory)), None):
            _offer(room, ProposalKind.MERGE, [twin, memory], "One note could stand for both.")
        may_widen = memory.project_id != GENERAL and not memory.only_on_branch
        if may_widen and (twin := next(filter(says_the_same, in_other_projects(memory.as_note())), None)):
            _offer(room, ProposalKind.WIDEN, [twin, memory], "The first could apply everywhere.")
        Memory.objects.filter(key=memory.key, revision=memory.revision).update(needs_comparing=False)


def neighbours_of(memory: Memory) -> list[Memory]:
    """Return the active notes of its project that are nearest in wording, except those in conflict with it."""
    near = nearest(memory.as_note(), by_meaning=False)
    alike = (memory.project_id, Status.ACTIVE)
    return [each for each in near if (each.project_id, each.status) == alike and each.id not in memory.contradicts]


def overlap(one: Memory, other: Memory) -> list[float]:
    """Return the share of each note's keywords that the other has too, the smaller first."""
    words, other_words = keywords_in(one.content), keywords_in(other.content)
    return sorted([share_within(words, set(other_words)), share_within(other_words, set(words))])


def _say_the_same(one: Memory, other: Memory) -> bool:
    """Return whether two memories are near-duplicates. A different number or a negation makes a correction."""
    if (other.status, other.only_on_branch) != (Status.ACTIVE, one.only_on_branch):
        return False
    numbers, other_numbers = set(_NUMBER.findall(one.content)), set(_NUMBER.findall(other.content))
    if numbers - other_numbers and other_numbers - numbers:
        return False
    less, more = overlap(one, other)
    return less >= 0.55 and more >= 0.8 and not looks_contradictory(one.content, other.content)


def _propose_those_without_files(room: Counter[str]) -> None:
    today = timezone.localdate()
    concerned = Memory.objects.filter(has_paths=True, only_on_branch="")
    for memory in concerned.filter(~Q(missing_paths=[]) | Q(missing_since__isnull=False)):
        since = (memory.missing_since or today) if set(memory.paths) == set(memory.missing_paths) else None
        if since != memory.missing_since:
            Memory.objects.filter(key=memory.key).update(missing_since=since)
            review.withdraw(ProposalKind.PATHS_GONE, memory)
        elif since and today - since >= timedelta(days=GONE_DAYS):
            reason = f"Not in the repository since {since}: {', '.join(memory.paths)}"
            _offer(room, ProposalKind.PATHS_GONE, [memory], reason)


def _propose_the_unused(room: Counter[str]) -> None:
    """Propose to deprecate what has long not matched, except pinned notes and guards, which need not."""
    reason = f"It has not matched anything in {UNUSED_WORK_DAYS} days of work in its project."
    unused: list[Memory] = []
    for project in {GENERAL, *WorkDay.objects.values_list("project", flat=True).distinct()}:
        worked = WorkDay.objects.all() if project == GENERAL else WorkDay.objects.filter(project=project)
        days = worked.order_by("-day").values_list("day", flat=True).distinct()
        if since := days[UNUSED_WORK_DAYS - 1 :].first():
            old = Memory.objects.active().filter(project=project, first_seen__lte=since, updated__lte=since)
            matched = Q(id__in=Match.objects.filter(day__gte=since).values("memory_id"))
            used = Q(id__in=Usage.objects.filter(last_used__date__gte=since).values("memory_id"))
            unused += old.filter(pinned=False, guard=False).exclude(matched | used).order_by("importance").only("id")
    for memory in unused:
        _offer(room, ProposalKind.UNUSED, [memory], reason)
    ids = [[memory.id] for memory in unused]
    for proposal in Proposal.objects.filter(kind=ProposalKind.UNUSED, state=Proposal.State.OPEN):
        if proposal.memory_ids not in ids:
            proposal.delete()


def record_missing_paths() -> None:
    """Record, for each memory, which of its `paths` no checkout of its project has."""
    with_paths, checkouts = Memory.objects.filter(has_paths=True), cache(projects.checkouts)
    for key, project, paths, was in list(with_paths.values_list("key", "project", "paths", "missing_paths")):
        missing = [entry for entry in paths if checkouts(project) and _is_gone(entry, checkouts(project))]
        if missing and (memory := with_paths.filter(key=key).first()):
            missing = [entry for entry in missing if not bans.keeps_absent(memory.as_note(), entry)]
        if missing != was and checkouts(project):  # with none to look at, nothing follows either way
            Memory.objects.filter(key=key).update(missing_paths=missing)


def _is_gone(entry: str, roots: list[Path]) -> bool:
    # Walking a whole tree for a glob costs too much, so only its folder is checked.
    for path, root in product(alternatives(entry), roots):
        if _NOT_IN_CHECKOUTS.search(path) or os.path.lexists(root / fixed_part(path)):
            return False
    return True
