"""A vault that several machines share: telling git how to merge it, and looking through what a pull brings.

Neither machine knew what the other was doing, so notes that collide go to Review.
"""

import logging
import re
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db.models import Max, Q

from memories import queries
from memories.curation import review, tidying
from memories.errors import MememError, VaultUnavailableError
from memories.exchange import merge_driver, original
from memories.models import ArrivalCursor, Event, Memory, ProposalKind
from memories.notes.note import SourceType, Status
from memories.search.neighbours import looks_contradictory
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
_SAME_LESSON = 0.6  # of each note's telling words are in the other
_SAVED_HERE = re.compile(rf'"op": "{audit.SAVE}", "memory_id": "([^"]+)", "actor": "(?!{VAULT}")')
# On any machine. A note that was typed into the vault has neither mark.
_WRITTEN_BY_MEMEM = Q(said_at__isnull=False) | Q(source_type=SourceType.IMPORT, id__regex=r"^.{36}$")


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
    review.follow_shared_copies()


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
    saved_here = Event.objects.filter(op=audit.SAVE, memory_id=memory.id).exclude(actor=VAULT)
    if not Memory.objects.filter(_WRITTEN_BY_MEMEM, key=memory.key).exists() or saved_here.exists():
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
    if written_here := _ids_written_here():
        for event in Event.objects.filter(pk__gt=cursor.event_id, actor=VAULT, after__status=Status.DEPRECATED):
            _flag_if_corrected_twice(event)
        arrived = Memory.objects.active().filter(_WRITTEN_BY_MEMEM, key__gt=cursor.memory_key)
        # Each pair has a note of both sides, so it is enough to search for those of the smaller.
        fewer, more = sorted([set(arrived.values_list("id", flat=True)) - written_here, written_here], key=len)
        for memory in Memory.objects.active().in_bulk(fewer, field_name="id").values():
            _compare(memory, more)
    ArrivalCursor.objects.update(memory_key=last_key, event_id=last_event)


def _ids_written_here() -> set[str]:
    """Return the ids of the notes that memem wrote on this machine. The log knows them after a lost database too."""
    ids = set(Event.objects.filter(op=audit.SAVE).exclude(actor=VAULT).values_list("memory_id", flat=True))
    for log in state.path("").glob("events.jsonl*"):
        ids.update(_SAVED_HERE.findall(log.read_text("utf-8", "replace")))
    return ids


def _flag_if_corrected_twice(event: Event) -> None:
    """Set two successors of one note against each other. Git leaves both in its file; a sync client overwrites one."""
    assert event.after
    ids = [event.after["replaced_by"], (event.before or event.after)["replaced_by"]]
    if event.after["reason"] == merge_driver.CORRECTED_TWICE:
        ids = [event.after["replaced_by"], *event.after["contradicts"]]
    live = {successor for each in Memory.objects.named(ids) if (successor := queries.live_successor(each))}
    if len(live) != 2:
        return
    older, newer = sorted(live, key=lambda each: (each.created, str(each.said_at), each.id))
    if not (older.reviewed or newer.reviewed or older.id in newer.contradicts):
        with audit.action("the flagging of two corrections of one note"), writer.change(MINER) as change:
            reason = "It corrects a note that another machine corrected in another way."
            newer = change.update(newer, contradicts=[*newer.contradicts, older.id], reason=reason)
            change.link_conflict(newer, older)


def _compare(memory: Memory, ids: set[str]) -> None:
    """Propose a merge with each of these notes that says the same, or the opposite."""
    for other in tidying.neighbours_of(memory):
        if other.id not in ids:
            continue
        if looks_contradictory(other.content, memory.content) or looks_contradictory(memory.content, other.content):
            reason = "They were written on two machines, and seem to disagree. Merge them, or deprecate one."
            review.propose(ProposalKind.MERGE, [other, memory], reason)
        elif tidying.overlap(memory, other)[0] >= _SAME_LESSON:
            reason = "They were written on two machines, and seem to say the same."
            review.propose(ProposalKind.MERGE, [other, memory], reason)
