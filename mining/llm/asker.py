"""What an agent may read and write through a tool or a command. Whatever it is given goes to its own endpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from django.db.models import QuerySet

from memories import projects, queries
from memories.errors import MememError, NotFoundError
from memories.models import Memory, Project
from memories.notes.note import GENERAL, Note
from memories.projects.scope import present_folder
from memories.vault import general
from mining.llm import routing


@dataclass(frozen=True)
class Asker:
    folder: str = ""  # that the agent started in; empty for the user, to whom everything is open
    session: str = ""

    @cached_property
    def is_shown(self) -> Callable[[str, str], bool] | None:
        """A test of whether it may be shown the text of a project and session, or None if it may be shown all."""
        return routing.shown_to(self.session, self.folder) if self.folder else None

    def may_read(self, project: str, session: str) -> bool:
        return not self.is_shown or self.is_shown(project, session)

    def may_see(self, memory: Memory) -> bool:
        """Return whether it may be given a note: one that its hooks would give it, or one of its own route."""
        if not self.folder or memory.project_id in (GENERAL, *self._scope.projects):
            return True
        return self.may_read(memory.project_id, memory.source_session)

    def may_enter(self, project: str) -> bool:
        return self.may_see(Memory(project_id=project))

    def check_project(self, project: str) -> None:
        """Refuse a project of another route. A name that memem has never met is on none."""
        name = projects.canonical(project)
        if not self.may_enter(name) and Project.objects.filter(name=name).exists():
            raise NotFoundError(f"The project {name} runs on another route")

    def visible(self, memories: QuerySet[Memory]) -> QuerySet[Memory]:
        if not self.folder:
            return memories
        hidden = [each.key for each in memories.only("project", "source_session") if not self.may_see(each)]
        return memories.exclude(key__in=hidden)

    def get_memory(self, id: str) -> Memory:
        memory = queries.get_memory(id)
        if not self.may_see(memory):
            raise NotFoundError(f"{memory.short_id} is a note of a project that runs on another route")
        return memory

    def placed(self, note: Note, replaces: Sequence[str]) -> tuple[Note, str]:
        """Return a new note as it may be filed, with a remark if it must stay in the agent's own project."""
        self.check_project(note.project)
        corrected = [each for each in map(self.get_memory, replaces) if each.project_id == GENERAL]
        for memory in corrected:
            self.check_correction(memory, note)
        if not self.folder or note.project != GENERAL or corrected:
            return note, ""
        own = replace(note, project=self._scope.project)
        if reason := general.objection_to_text(own, own.project):
            return own, f"It does not apply everywhere, as {reason}. The user can move it to general in `memem open`."
        return general.widened(own), ""

    def check_correction(self, old: Memory, new: Note) -> None:
        """Refuse to correct a general note with a name that it did not have, which would then reach every project."""
        self.check_project(new.project)
        if not self.folder or new.project != GENERAL:
            return
        had = general.all_names_of(old.as_note(), self._scope.project)
        if added := [name for name in general.all_names_of(new, self._scope.project) if name not in had]:
            raise MememError(
                f"{old.short_id} applies to every project, and this names {', '.join(added[:3])}. Save it as a new "
                f"note of this project, or have the user run `memem edit {old.short_id}`."
            )

    @cached_property
    def _scope(self) -> projects.Scope:
        return projects.scope_of(present_folder(self.folder, self.session))


THE_USER = Asker()
