"""A vault that several machines share: telling git how to merge it, and looking through what a pull brings.

Neither machine knew what the other was doing, so notes that collide go to Review.
"""

import logging
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from django.db.models import Max, QuerySet
from pydantic import BaseModel, ValidationError

from memories import queries
from memories.curation.review import propose
from memories.errors import MememError, VaultUnavailableError
from memories.exchange import merge_driver, original, teammates
from memories.models import ArrivalCursor, Event, Memory, ProposalKind
from memories.notes.note import SourceType, Status
from memories.search.neighbours import looks_contradictory, nearest
from memories.search.terms import keywords_in, share_within
from memories.system import git, state
from memories.system.files import BY_UMASK, TEMPORARY_PREFIX, write_atomically
from memories.vault import audit, rescan, vault_files, writer
from memories.vault.audit import MINER, VAULT, ChangeSet

logger = logging.getLogger(__name__)

_ATTRIBUTES = """\
# memem wrote this. Git keeps both sides of a generated page, and memem then writes the page afresh.
/_index.md merge=union
/playbooks/*.md merge=union
/memories/**/*.md merge=memem
"""
_IGNORED = f"""\
# memem wrote this. Each machine writes its own index.
/_index.md
{TEMPORARY_PREFIX}*
"""

_AUTHORS_TURN_SECONDS = 7 * 24 * 3600
_MOST_COMPARED = 500
_SAME_LESSON = 0.6  # of each note's telling words are in the other


def catch_up() -> None:
    """See the latest edits to the vault, unless a running server already does."""
    if not state.is_held("server"):
        with suppress(VaultUnavailableError):  # `status` reports it, and the mirror still answers
            if rescan.sync():
                original.adopt_state()


def follow(changes: ChangeSet, **signal: Any) -> None:
    """Do what is due after the vault changed, whether by a write here or by a pull."""
    configure_git()
    if changes.read_vault and not git.is_rebasing(vault_files.root()):
        try:
            writer.move_strays()
            rescan.follow_aliases()
            review_arrivals()
        except MememError as error:  # the next change tries again
            logger.warning("Notes from another machine could not be looked through: %s", error)
    teammates.review()


def configure_git() -> None:
    """Write the vault's git attributes, and register the merge driver, which cannot travel with a clone."""
    try:
        for name, text in ((".gitattributes", _ATTRIBUTES), (".gitignore", _IGNORED)):
            # Not in an empty vault, where an untracked file would stand in the way of the first pull.
            if not vault_files.file(name).exists() and Memory.objects.exists():
                write_atomically(vault_files.file(name), text.encode(), mode=BY_UMASK)
        repository = git.repository_at(vault_files.root())
        if repository and repository.config().merge_driver != _driver_command():
            repository.set_config("merge.memem.driver", _driver_command())
    except (OSError, git.GitError) as error:
        logger.info("Git could not be told how to merge the vault: %s", error)


def _driver_command() -> str:
    """Return the driver's shell command. If memem has moved or gives up, git's ordinary merge runs."""
    package_folder = str(Path(__file__).parents[2])
    ours = shlex.join(["env", f"PYTHONPATH={package_folder}", sys.executable, "-P", "-m", merge_driver.__name__])
    log = shlex.quote(str(state.path("events.jsonl")))
    return f"{ours} %O %A %B %P {log} || git merge-file -L ours -L base -L theirs %A %O %B"


def left_to_its_author(memory: Memory) -> bool:
    """Return whether another machine wrote the note lately, and so is about to pay for its cues."""
    if not _was_written_by_memem(memory) or _saves_here().filter(memory_id=memory.id).exists():
        return False
    try:
        return time.time() - vault_files.file(memory.path).stat().st_mtime < _AUTHORS_TURN_SECONDS
    except OSError:
        return True


def review_arrivals() -> None:
    """Set the notes that other machines wrote against this one's, from where the last look ended."""
    cursor, _ = ArrivalCursor.objects.get_or_create(pk=1)
    last_key = Memory.objects.aggregate(last=Max("key", default=0))["last"]
    last_event = Event.objects.aggregate(last=Max("pk", default=0))["last"]
    if ours := _ids_written_here():
        for ids in _corrected_twice(since=cursor.event_id):
            _set_against_each_other(ids)
        new = Memory.objects.active().filter(key__gt=cursor.memory_key).order_by("key")
        theirs = (memory for memory in new if _was_written_by_memem(memory) and memory.id not in ours)
        batch = list(islice(theirs, _MOST_COMPARED))
        if len(batch) == _MOST_COMPARED:
            last_key = batch[-1].key  # the rest are for the next look
        for memory in batch:
            _compare_with_ours(memory, ours)
    ArrivalCursor.objects.update(memory_key=last_key, event_id=last_event)


class _LoggedEvent(BaseModel):
    op: str
    actor: str
    memory_id: str


def _saves_here() -> QuerySet[Event]:
    return Event.objects.filter(op="save").exclude(actor=VAULT)


def _ids_written_here() -> set[str]:
    """Return the ids of the notes that memem wrote on this machine. The log knows them after a lost database too."""
    ids = set(_saves_here().values_list("memory_id", flat=True))
    for file in state.path("").glob("events.jsonl*"):
        for line in file.read_bytes().splitlines():
            try:
                event = _LoggedEvent.model_validate_json(line)
            except ValidationError:  # a crash cut it short, or the original memem wrote it
                continue
            if event.op == "save" and event.actor != VAULT:
                ids.add(event.memory_id)
    return ids


def _was_written_by_memem(memory: Memory) -> bool:
    """Return whether memem wrote the note, on any machine. One that was typed into the vault has neither mark."""
    return memory.said_at is not None or (memory.source_type == SourceType.IMPORT and len(memory.id) == 36)


def _corrected_twice(since: int) -> Iterator[list[str]]:
    """Yield the two successors of each note that two machines corrected.

    Git's merge leaves both in the note; a sync client overwrites one.
    """
    edits = Event.objects.filter(pk__gt=since, actor=VAULT, after__status=Status.DEPRECATED)
    for before, after in edits.values_list("before", "after"):
        assert after
        if after["reason"] == merge_driver.CORRECTED_TWICE:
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


def _compare_with_ours(memory: Memory, written_here: set[str]) -> None:
    """Propose a merge with each of this machine's notes that says the same, or the opposite."""
    for ours in nearest(memory.as_note(), by_meaning=False):
        if ours.id not in written_here or ours.project_id != memory.project_id:
            continue
        if ours.status != Status.ACTIVE or memory.id in ours.contradicts:
            continue
        one, other = keywords_in(memory.content[:2000]), keywords_in(ours.content[:2000])
        alike = min(share_within(one, set(other)), share_within(other, set(one))) >= _SAME_LESSON
        if looks_contradictory(ours.content, memory.content):
            reason = "They were written on two machines, and seem to disagree. Merge them, or deprecate one."
        elif alike or ours.fingerprint == memory.fingerprint:
            reason = "They were written on two machines, and seem to say the same."
        else:
            continue
        propose(ProposalKind.MERGE, [ours, memory], reason)
