"""What a context starts with: pinned notes whole, and the titles of the rules and traps that it most likely needs.

A prompt such as "ok, commit it" matches nothing, and a command's note arrives only after the command. So a place in
the list goes to what is often needed and cannot be counted on to arrive in time by any other way.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping

from django.conf import settings
from django.db.models import Q, QuerySet

from memories.curation import usage
from memories.exchange import original
from memories.models import Memory
from memories.notes.note import Kind
from recall.framing import INSTRUCTING, Frame, FramedText
from recall.models import Visit

HEADING = "memem: standing rules and known traps"
_PROFILE_CHARS = 600
_ENDING_CHARS = 80
_MOST_WEIGHED = 500
_WEIGHED_FIELDS = (
    "id title content kind importance updated commands errors paths missing_paths needs_review only_on_branch"
    " sessions project contradicts"
)
_TRAPS = (Kind.FIX, Kind.ISSUE)
_OFTEN = 0.25  # a note of another kind is listed once it fits this share of sessions
_RECENT_SESSIONS = 20
_DOUBT = 8  # sessions added to the count, so that a match or two in the first few is not taken for a habit

# The steps that work goes through whatever it is about. A rule on one of them holds in nearly every session.
_ROUTINE = re.compile(
    r"(?i)\b(?:git|gh|commit|push|branch|merg|rebas|worktree|prs?\b|pull request|review|test|lint|format|build|install"
    r"|releas|deploy|plan|issue|ticket|ask|answer|repl[yi]|explain|shell)"
    r"|提交|推送|分支|合并|评审|审查|测试|构建|安装|发布|部署|计划|回答|回复"
)


def start_list(
    listing: Frame, projects: list[str], is_wanted: Callable[[Memory], bool], *, taken: int = 0
) -> FramedText:
    """Return the pinned notes and the list of titles. The first of `projects` is the session's own.

    It has the room that MEMEM_START_CHARS leaves after `taken` characters. Only pinned notes can take it past that.
    """
    notes = Memory.objects.active().filter(project__in=projects)
    for memory in filter(is_wanted, notes.filter(pinned=True).order_by("-importance", "-updated")):
        listing.add_whole_or_title(memory)
    listing.shrink_to(settings.MEMEM.start_chars - taken)
    if listing.ids:  # even where pinned notes take all the room, it says how many others there are
        listing.room = max(listing.room, _ENDING_CHARS)
    if profile := _profile(projects[0]):
        listing.add_text(profile)
    _add_titles(listing, notes.filter(pinned=False), projects[0], is_wanted)
    return listing.render()


def _add_titles(listing: Frame, notes: QuerySet[Memory], project: str, is_wanted: Callable[[Memory], bool]) -> None:
    shares, failures = _shares_of_sessions(project), usage.repeat_totals()
    proven = [*failures, *(id for id, share in shares.items() if share >= _OFTEN)]
    has_triggers = ~Q(commands=[]) | ~Q(errors=[])
    candidates = notes.filter(
        Q(kind__in=INSTRUCTING) | Q(has_triggers, kind__in=_TRAPS) | Q(id__in=proven) | Q(sessions__gt=0)
    )
    ids = list(candidates.order_by("-sessions", "-importance", "-updated", "-key").values_list("id", flat=True))
    likely = {*ids[:_MOST_WEIGHED], *(shares.keys() | failures.keys()).intersection(ids)}
    weighed = Memory.objects.only(*_WEIGHED_FIELDS.split()).in_bulk(likely, field_name="id").values()
    wanted = list(filter(is_wanted, weighed))
    wanted.sort(key=lambda each: (_worth(each, shares, failures), each.updated, each.key), reverse=True)
    total = len(ids) - len(weighed) + len(wanted)

    kept_for_ending = listing.measure(f"\n{_ending(total)}")
    if not total or listing.room < kept_for_ending:
        return
    listing.room -= kept_for_ending
    listed = listing.add_titles(wanted)
    listing.room += kept_for_ending
    listing.add_line(_ending(total - listed))


def _worth(memory: Memory, shares: Mapping[str, float], failures: Mapping[str, int]) -> float:
    """Return what a place in the list is worth, in steps of importance. What this project has shown counts most."""
    worth = memory.importance + 4 * math.sqrt(shares.get(memory.id, 0))
    worth += max(2 * math.log2(memory.sessions or 1), 1.5 * min(failures.get(memory.id, 0), 4))
    if memory.kind in INSTRUCTING:
        worth += 1
    if _ROUTINE.search(" ".join([memory.title, *memory.commands])):
        worth += 1.5
    if memory.commands:
        worth += 1  # its trigger fires too late
    elif memory.paths:
        worth -= 1  # it comes with its files
    if memory.errors:
        worth += 1  # it has cost a failed command at least once
    if memory.missing_paths:
        worth -= 3
    return worth


def _ending(more: int) -> str:
    fetch = "memory_get fetches one by id."
    return f"{more} more, which memory_list shows. {fetch}" if more else fetch


def _profile(project: str) -> str:
    text = ""
    for line in original.profile_lines(project):
        if len(text) + len(line) < _PROFILE_CHARS:
            text += f"\n- {line}"
    return f"From the user's profile:{text}" if text else ""


def _shares_of_sessions(project: str) -> Mapping[str, float]:
    """Return, for each note, roughly the share of the project's recent sessions that it fitted, given or not."""
    visits = Visit.objects.filter(project=project).order_by("-pk")[:_RECENT_SESSIONS]
    totals: Counter[str] = Counter()
    for visit in visits:
        totals.update(visit.matches)
    return {id: total / (len(visits) + _DOUBT) for id, total in totals.items()}
