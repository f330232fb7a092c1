"""Renaming a project, or merging it into another: all of it or nothing, and one undo."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.dispatch import Signal

from memories import projects
from memories.errors import MememError, NotFoundError, UnreadableNoteError
from memories.models import Event, Memory, Project
from memories.note import folded
from memories.projects import names, store
from memories.storage import audit, rescan, rows, tombstones, vault, writer
from memories.storage.audit import MINER, USER, VAULT
from memories.system.files import write_atomically

# Each is sent with `old`, `new` and `memo`, a dict in which a receiver notes what it needs to take its part back.
renamed = Signal()
taken_back = Signal()  # also with `was_merge`
strayed = Signal()  # another machine has shown that what was filed here under `old` belongs to `new`

RENAME, UNRENAME = "rename", "unrename"  # in the audit trail


@dataclass(frozen=True)
class Plan:
    old: str
    new: str
    is_merge: bool
    memories: int
    memories_there: int  # that the project merged into has already
    remotes: list[str]
    excluded: bool  # afterwards, which it is if either side was

    @property
    def label(self) -> str:
        return f"the merging of {self.old} into {self.new}" if self.is_merge else f"the renaming of {self.old}"


def plan(old: str, new: str) -> Plan:
    old, new = projects.canonical(old), names.name_after_rename(old, new)
    directory = store.current().directory
    there = Memory.objects.filter(project=new).count()
    is_merge = folded(new) != folded(old) and bool(there or directory.names.get(folded(new)) == new)
    return Plan(
        old=old,
        new=new,
        is_merge=is_merge,
        memories=Memory.objects.filter(project=old).count(),
        memories_there=there,
        remotes=directory.addresses(old),
        excluded=directory.is_excluded(old) or directory.is_excluded(new),
    )


def rename(old: str, new: str) -> Plan:
    """The new name is recorded first. From then on every note counts for it, even if the process is killed."""
    planned = plan(old, new)
    with audit.action(planned.label), writer.change(USER) as change:
        memories = list(Memory.objects.filter(project=planned.old))
        files = {each.path: entry.data for each in memories if (entry := vault.read(each.path))}
        step = _begin(change, planned)
        try:
            _refile(change, memories, planned.old, planned.new)
            _finish(step)
        except (MememError, OSError) as error:
            _roll_back(change, step, files)
            raise MememError(f"Nothing was renamed: {error}") from None
        _refresh_unedited(planned.old, step)
    return planned


def undo(change: writer.Change, step: Event) -> None:
    """All but the notes, which `history` puts back next."""
    assert step.before and step.after
    old, new = step.before["project"], step.after["project"]
    if projects.canonical(old) != new:
        raise MememError(f"{old} or {new} has been renamed again since; undo that first.")
    _take_back(step)
    change.record(UNRENAME, f"{new} back to {old}", step.after, step.before, project=old)
    _refresh_unedited(new, step)


def redo(change: writer.Change, step: Event) -> None:
    """The undo of an undo."""
    assert step.before and step.after
    _finish(_begin(change, plan(step.after["project"], step.before["project"])))
    _refresh_unedited(step.after["project"], step)


def move_strays() -> None:
    """Move the notes that were written here under a name that has turned out to be another repository's."""
    for old, new in store.current().strays.items():
        with store.editing() as record:  # first, since the move is itself a change that leads here
            record.strays.pop(old, None)
        new = projects.canonical(new)
        written_here = Event.objects.filter(op="save", project=old).exclude(actor=VAULT).values("memory_id")
        strays = Memory.objects.filter(project=projects.canonical(old), id__in=written_here)
        strayed.send(Plan, old=old, new=new, memo={})
        with audit.action(f"the move of this machine's notes from {old} to {new}"), writer.change(MINER) as change:
            _refile(change, list(strays), old, new)


def _begin(change: writer.Change, planned: Plan) -> Event:
    Project.objects.register([planned.old, planned.new])
    fact = names.record_rename(planned.old, planned.new)
    after = {"project": planned.new, "fact": fact.id, "was_merge": planned.is_merge, "memo": {}}
    change.record(RENAME, f"{planned.old} to {planned.new}", {"project": planned.old}, after, project=planned.new)
    return Event.objects.filter(change=change.author.change, op=RENAME).latest("pk")


def _refile(change: writer.Change, memories: list[Memory], old: str, new: str) -> None:
    for memory in memories:
        # A file that memem cannot edit keeps its old name, which leads to the new one.
        with suppress(NotFoundError, UnreadableNoteError):
            tags = [new if tag == old else tag for tag in writer.refreshed(memory).tags]
            change.update(memory, project=new, tags=tags)


def _finish(step: Event) -> None:
    assert step.before and step.after
    old, new = step.before["project"], step.after["project"]
    renamed.send(Plan, old=old, new=new, memo=step.after["memo"])
    step.save()
    tombstones.move(old, new)


def _refresh_unedited(project: str, step: Event) -> None:
    """Give the notes whose files the step's change set did not touch the name that their own now leads to."""
    edited = Event.objects.filter(change=step.change).values("memory_id")
    rescan.refresh(Memory.objects.filter(project=project).exclude(id__in=edited).values_list("path", flat=True))


def _take_back(step: Event) -> None:
    assert step.before and step.after
    names.undo_rename(step.after["fact"])
    details: dict[str, Any] = {key: step.after[key] for key in ("was_merge", "memo")}
    taken_back.send(Plan, old=step.before["project"], new=step.after["project"], **details)


def _roll_back(change: writer.Change, step: Event, files: dict[str, bytes]) -> None:
    """Leave the files as they were, and nothing in the history that an undo would act on."""
    with suppress(MememError):  # a playbook that could not be moved need not be moved back
        _take_back(step)
    for path, data in files.items():
        entry = vault.read(path)
        if entry and entry.note and entry.note.project == step.project_id and entry.data != data:
            with vault.writing():
                write_atomically(vault.file(path), data)
    rows.put([entry for path in files if (entry := vault.read(path))], change.author)
    Event.objects.filter(change=step.change, pk__gte=step.pk).delete()
