"""Renaming a project, or merging it into another, in every app: all of it or nothing, and one undo."""

from contextlib import suppress
from dataclasses import dataclass

from django.template.defaultfilters import pluralize
from pydantic import BaseModel

from memories import projects
from memories.errors import MememError, NotFoundError
from memories.exchange import playbooks
from memories.models import Event, Memory
from memories.notes.note import GENERAL, folded, project_name
from memories.projects import scope, store
from memories.projects.store import RowKeys
from memories.system.files import encodable, write_atomically
from memories.vault import audit, erasures, rescan, rows, vault_files, writer
from memories.vault.writer import refile_notes
from mining.models import Session
from mining.sessions import origins
from recall.models import Delivery, RuleEvent, Visit

RENAME, UNRENAME = "rename", "unrename"  # in the audit trail


@dataclass(frozen=True)
class RenamePlan:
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


class RenameStep(BaseModel):
    """What the audit trail keeps of a rename, so that it can be undone."""

    former: str
    project: str
    fact: str
    was_merge: bool
    own_mark: tuple[int, str]  # of the user's text in the former project's playbook, which may be private
    rows: RowKeys  # that the former project had


def plan(old: str, new: str) -> RenamePlan:
    """Work out what a rename would do. Raises if the project cannot be given that name."""
    old = projects.canonical(old)
    typed, new = new.strip(), project_name(encodable(new))
    if old == GENERAL:
        raise MememError("`general` cannot be renamed; move its memories instead.")
    if not typed or new == old:
        raise MememError("Give a new name for the project.")
    if new == GENERAL:
        fix = "Choose another name, or move the memories that should apply everywhere."
        raise MememError(f"“{typed}” stands for `general`, whose memories apply in every project. {fix}")
    present = projects.canonical(new)
    if folded(present) == folded(new) and present != old:  # another project, which keeps its spelling
        new = present
    directory = store.current().directory
    memories_there = Memory.objects.filter(project=new).count()
    is_in_use = bool(memories_there or store.rows_of(new) or directory.is_named(new))
    return RenamePlan(
        old=old,
        new=new,
        is_merge=is_in_use and folded(new) != folded(old),
        memories=Memory.objects.filter(project=old).count(),
        memories_there=memories_there,
        remotes=directory.remotes(old),
        excluded=directory.is_excluded(old) or directory.is_excluded(new),
    )


def preview(plan: RenamePlan) -> list[str]:
    """Say in sentences what a rename would do. Raises if there is no such project."""
    sessions = Session.objects.filter(project=plan.old).count()
    directory = store.current().directory
    if not (plan.memories or sessions or directory.is_named(plan.old) or directory.is_excluded(plan.old)):
        raise NotFoundError(f"There is no project called {plan.old}.")
    if plan.is_merge:
        there = f"{plan.memories_there:,} memor{pluralize(plan.memories_there, 'y,ies')}"
        lines = [f"Merge {plan.old} into {plan.new}, which has {there}."]
    else:
        lines = [f"Rename {plan.old} to {plan.new}."]
    memories = f"{plan.memories:,} memor{pluralize(plan.memories, 'y,ies')}"
    lines.append(f"{memories} and {sessions:,} session{pluralize(sessions)} move, with your own text in its playbook.")
    if plan.remotes:
        lines.append(f"Work in {', '.join(plan.remotes)} counts for {plan.new}, on every machine.")
    if plan.excluded:
        lines.append(f"All of {plan.new} is then excluded, because an exclusion is never lifted by a rename.")
    return lines


def rename(old: str, new: str) -> RenamePlan:
    """Rename a project. The new name is recorded first, so all counts for it even if the process is killed."""
    store.refile_former_names()
    planned = plan(old, new)
    with audit.action(planned.label), writer.change(audit.USER) as change:
        memories = list(Memory.objects.filter(project=planned.old))
        files = {each.path: entry.data for each in memories if (entry := vault_files.read(each.path))}
        event, step = _begin(change, planned)
        try:
            refile_notes(change, memories, planned.old, planned.new)
            _finish(step)
        except (MememError, OSError) as error:
            _roll_back(change, event, step, files)
            raise MememError(f"Nothing was renamed: {error}") from None
        _refresh_unedited(planned.old, event)
    return planned


def undo(change: writer.Change, event: Event) -> None:
    """Take a rename back, with what was learned since. The caller then puts back the notes that the rename edited."""
    step = RenameStep.model_validate(event.after)
    old, new = step.former, step.project
    if projects.canonical(old) != new:
        raise MememError(f"{old} or {new} has been renamed again since; undo that first.")
    is_shared = _move_back(event, step)
    change.record(UNRENAME, f"{new} back to {old}", {"project": new}, {"project": old}, project=old)
    _refresh_unedited(new, event)
    left = Memory.objects.filter(project=new).exclude(id__in=_edited_with(event))
    if is_shared:
        saved_since = Event.objects.filter(op=audit.SAVE, pk__gt=event.pk).values("memory_id")
        newer = [memory for memory in left.filter(id__in=saved_since) if _source_project(memory) == old]
    else:
        newer = list(left)
        erasures.move_tombstones(new, old)
    refile_notes(change, newer, new, old)


def redo(change: writer.Change, event: Event) -> None:
    """Undo the undo of a rename."""
    assert event.before and event.after
    _, step = _begin(change, plan(event.after["project"], event.before["project"]))
    _finish(step)
    _refresh_unedited(step.former, event)


def _begin(change: writer.Change, planned: RenamePlan) -> tuple[Event, RenameStep]:
    """Record the rename as a fact and in the audit trail, and move the project's rows."""
    old, new = planned.old, planned.new
    # These come first, since a server that sees the fact moves the rows and the playbook itself.
    own_mark, own_rows = playbooks.mark_of(playbooks.own_text_of(old)), store.rows_of(old)
    with store.editing() as record:
        fact = record.rename(old, new)
    store.move_rows(own_rows, old, new)
    step = RenameStep(
        former=old, project=new, fact=fact.id, was_merge=planned.is_merge, own_mark=own_mark, rows=own_rows
    )
    change.record(RENAME, f"{old} to {new}", {"project": old}, step.model_dump(), project=new)
    return Event.objects.filter(change=change.author.change, op=RENAME).latest("pk"), step


def _finish(step: RenameStep) -> None:
    """Move the playbook and the record of deleted notes."""
    playbooks.move_playbook(step.former, step.project)
    erasures.move_tombstones(step.former, step.project)
    store.update_rows()


def _move_back(event: Event, step: RenameStep) -> bool:
    """Give the former project its name, rows and playbook back. Returns whether the other name stays in use."""
    old, new = step.former, step.project
    with store.editing() as record:
        record.undo_rename(step.fact)
    store.move_rows(step.rows, new, old)
    # The sessions that are left are the other project's, or are newer than the rename. Their folders tell.
    left = Session.objects.filter(project=new).exclude(cwd="").values_list("id", "cwd")
    homes = {id: scope.as_it_was(id, cwd).project for id, cwd in left}
    is_shared = step.was_merge or new in homes.values() or store.current().directory.is_named(new)
    if is_shared:
        Session.objects.filter(id__in=[id for id in homes if homes[id] == old]).update(project=old)
        sessions = Session.objects.filter(project=old).values("id")
        for log in (Delivery, RuleEvent):
            log.objects.filter(project=new, session__in=sessions, timestamp__gt=event.timestamp).update(project=old)
        visits = Visit.objects.filter(project=new, session__in=sessions, started__gt=event.timestamp)
        store.move_rows({Visit._meta.db_table: list(visits.values_list("pk", flat=True))}, new, old)
        playbooks.give_own_text_back(old, new, step.own_mark)
    else:
        store.move_rows(store.rows_of(new), new, old)
        playbooks.move_playbook(new, old)
    store.update_rows()
    return is_shared


def _source_project(memory: Memory) -> str:
    """Return the project of the session that a note was learned in, if that is known."""
    session = origins.session_of(memory)
    return session.project_id if session else ""


def _edited_with(event: Event) -> list[str]:
    """Return the ids of the notes that were edited in this event's change set."""
    return list(Event.objects.filter(change=event.change).values_list("memory_id", flat=True))


def _refresh_unedited(project: str, event: Event) -> None:
    """Give the notes that the event's change set did not edit the name that their files now lead to."""
    unedited = Memory.objects.filter(project=project).exclude(id__in=_edited_with(event))
    rescan.refresh(unedited.values_list("path", flat=True))


def _roll_back(change: writer.Change, event: Event, step: RenameStep, files: dict[str, bytes]) -> None:
    """Leave the files as they were, and nothing in the history that an undo would act on."""
    with suppress(MememError):  # a playbook that could not be moved need not be moved back
        _move_back(event, step)
    for path, data in files.items():
        entry = vault_files.read(path)
        if entry and entry.note and entry.note.project == step.project and entry.data != data:
            with vault_files.writing():
                write_atomically(vault_files.file(path), data)
    rows.put(list(filter(None, map(vault_files.read, files))), change.author)
    Event.objects.filter(change=event.change, pk__gte=event.pk).delete()
