"""Notes that another machine wrote. Neither machine knew what the other was doing, so what collides goes to Review."""

import time
from collections.abc import Iterator

from django.db.models import Max, QuerySet

from memories import queries
from memories.curation.review import propose
from memories.models import Event, Memory, ProposalKind
from memories.note import Source, Status
from memories.search.commonness import share_within, telling
from memories.search.contradictions import looks_contradictory
from memories.search.neighbours import neighbours
from memories.sharing.merge_driver import CORRECTED_TWICE
from memories.storage import audit, vault, writer
from memories.storage.audit import MINER, VAULT
from memories.system import state
from memories.system.files import read_json, write_json

_RECORD = "arrivals.json"  # how far the notes and the audit trail have been looked through
_AUTHORS_TURN_SECONDS = 7 * 24 * 3600
_MOST_COMPARED = 500
_SAME_LESSON = 0.6  # of each note's telling words are in the other


def left_to_its_author(memory: Memory) -> bool:
    """Whether another machine wrote it lately, and so is about to pay for its cues."""
    if not _is_from_elsewhere(memory):
        return False
    try:
        return time.time() - vault.file(memory.path).stat().st_mtime < _AUTHORS_TURN_SECONDS
    except OSError:
        return True


def review() -> None:
    seen = read_json(state.path(_RECORD))
    now = {
        "memory": Memory.objects.aggregate(last=Max("key"))["last"] or 0,
        "event": Event.objects.aggregate(last=Max("pk"))["last"] or 0,
    }
    if _written_here().exists():
        for ids in _corrected_twice(since=seen.get("event", 0)):
            _set_against_each_other(ids)
        arrived = Memory.objects.active().filter(key__gt=seen.get("memory", 0)).order_by("-key")
        for memory in filter(_is_from_elsewhere, arrived[:_MOST_COMPARED]):
            _compare_with_ours(memory)
    if now != seen:
        write_json(state.path(_RECORD), now)


def _written_here() -> QuerySet[Event]:
    return Event.objects.filter(op="save").exclude(actor=VAULT)


def _is_from_elsewhere(memory: Memory) -> bool:
    """A note typed into the vault has neither mark of memem's."""
    is_memems = memory.said_at is not None or (memory.source_type == Source.IMPORT and len(memory.id) == 36)
    return is_memems and not _written_here().filter(memory_id=memory.id).exists()


def _corrected_twice(since: int) -> Iterator[list[str]]:
    """The two successors of each such note. Git's merge leaves both in it; a sync client overwrites one."""
    edits = Event.objects.filter(pk__gt=since, actor=VAULT, after__status=Status.DEPRECATED)
    for before, after in edits.values_list("before", "after"):
        assert after
        if after["reason"] == CORRECTED_TWICE:
            yield [after["replaced_by"], *after["contradicts"]]
        elif before:
            yield [before["replaced_by"], after["replaced_by"]]


def _set_against_each_other(ids: list[str]) -> None:
    live = {each for memory in Memory.objects.named(ids) if (each := queries.live_successor(memory))}
    if len(live) != 2 or any(each.reviewed for each in live):
        return
    older, newer = sorted(live, key=lambda each: (each.created, str(each.said_at), each.id))
    if older.id not in newer.contradicts:
        with audit.action("the flagging of two corrections of one note"), writer.change(MINER) as change:
            reason = "It corrects a note that another machine corrected in another way."
            newer = change.update(newer, contradicts=[*newer.contradicts, older.id], reason=reason)
            change.link_conflict(newer, older)


def _compare_with_ours(memory: Memory) -> None:
    for ours in neighbours(memory.as_note(), by_meaning=False):
        is_open = (
            ours.status == Status.ACTIVE and ours.project_id == memory.project_id and memory.id not in ours.contradicts
        )
        if not (is_open and _written_here().filter(memory_id=ours.id).exists()):
            continue
        one, other = telling(memory.content[:2000]), telling(ours.content[:2000])
        alike = min(share_within(one, set(other)), share_within(other, set(one))) >= _SAME_LESSON
        if looks_contradictory(ours.content, memory.content):
            reason = "They were written on two machines, and seem to disagree. Merge them, or deprecate one."
        elif alike or ours.fingerprint == memory.fingerprint:
            reason = "They were written on two machines, and seem to say the same."
        else:
            continue
        propose(ProposalKind.MERGE, [ours, memory], reason)
