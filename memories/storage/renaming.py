"""Moving notes from one project to another."""

from contextlib import suppress

from memories import projects
from memories.errors import NotFoundError, UnreadableNoteError
from memories.models import Event, Memory
from memories.projects import store
from memories.storage import audit, writer


def refile_notes(change: writer.Change, memories: list[Memory], old: str, new: str) -> None:
    """Write the new project into these notes, and into a tag that names the old one."""
    for memory in memories:
        # A file that memem cannot edit keeps its old name, which leads to the new one.
        with suppress(NotFoundError, UnreadableNoteError):
            tags = [new if tag == old else tag for tag in writer.refreshed(memory).tags]
            change.update(memory, project=new, tags=tags)


def move_strays() -> None:
    """Move what was written here under a name that has turned out to be another repository's."""
    for old, new in store.current().strays.items():
        new = projects.canonical(new)
        written_here = Event.objects.filter(op=audit.SAVE, project=old).exclude(actor=audit.VAULT).values("memory_id")
        strays = list(Memory.objects.filter(project=projects.canonical(old), id__in=written_here))
        rows = store.rows_of(old)
        rows.pop(Event._meta.db_table, None)  # the audit trail also tells of the other repository's notes
        store.move_rows(rows, old, new)
        with store.editing() as record:  # before the notes move, since that is itself a change that leads here
            record.strays.pop(old, None)
        label = f"the move of this machine's notes from {old} to {new}"
        with audit.action(label), writer.change(audit.MINER) as change:
            refile_notes(change, strays, old, new)
        store.refile_former_names()
