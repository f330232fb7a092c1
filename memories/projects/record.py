"""This machine's record of projects: every fact that it has seen, its checkouts, and what MEMEM_EXCLUDE covers."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from django.utils import timezone
from pydantic import BaseModel

from memories.notes.note import GENERAL, folded, project_name
from memories.projects import excluded_folders
from memories.projects.excluded_folders import is_covered
from memories.projects.facts import FIRST_COMMIT, Directory, Exclusion, Fact, ProjectClaim, Rename, Undo, digest
from memories.system import remotes


class KnownCheckout(BaseModel, frozen=True):
    """A repository as it was last seen in a folder."""

    key: str  # of its claim
    main_folder: Path
    born: str = ""  # a stamp from `git init`, which tells a changed remote from another repository in the same place
    covered: bool = False  # by MEMEM_EXCLUDE, which the next process may not have in its environment

    @property
    def has_remote(self) -> bool:
        return not self.key.startswith(("/", FIRST_COMMIT))


class ProjectRecord(BaseModel, extra="forbid"):
    """The content of projects.json."""

    facts: list[Fact] = []
    checkouts: dict[str, KnownCheckout] = {}  # by their root
    spellings: dict[str, str] = {}  # the first one seen, for names that no fact has
    covered_folders: dict[str, Path] = {}  # outside git and under MEMEM_EXCLUDE, by their project
    strays: dict[str, str] = {}  # from the name that notes were written under here, to the one that they should have
    vault: str = ""  # its folder of facts; empty until the record is first saved
    vault_stamp: str = ""  # of that folder, when it was last read
    published: set[str] = set()  # ids of the facts that have been in that vault; git may take them away for a while
    unreadable: list[str] = []  # files in that folder

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.facts)

    def add(self, *facts: Fact) -> None:
        self.facts.extend(facts)
        vars(self).pop("directory", None)

    def learn(self, facts: list[Fact]) -> None:
        """Add another machine's facts. They may show that a name used here belongs to another repository."""
        roots_by_name = defaultdict(list)
        for root in self.checkouts:
            roots_by_name[self.project_at(root)].append(root)
        self.add(*facts)
        for name, roots in roots_by_name.items():
            names_now = set(map(self.project_at, roots))
            if len(names_now) == 1 and self.directory.present(name) not in names_now:
                self.strays[name] = names_now.pop()

    def now(self) -> datetime:
        """Return a time later than every known fact's, whatever another machine's clock said."""
        return max([timezone.now(), *(fact.at + timedelta(microseconds=1) for fact in self.facts)])

    def claim(self, project: str, keys: list[str]) -> None:
        self.add(ProjectClaim(at=self.now(), project=project, keys=tuple(dict.fromkeys(keys))))

    def switch(self, project: str, *, exclude: bool) -> None:
        """Exclude a project by its name and by each of its addresses, or lift that."""
        self.spellings.setdefault(folded(project), project)
        if exclude != self.directory.is_excluded(project):
            digests = tuple(map(digest, [project, *self.directory.addresses(project)]))
            self.add(Exclusion(at=self.now(), digests=digests, lifted=not exclude))

    def rename(self, old: str, new: str) -> Rename:
        """Make the project's repositories and its old name lead to the new name."""
        fact = Rename(at=self.now(), project=new, former=old)
        self.add(fact)
        if self.directory.is_excluded(new):  # other machines never see this rename, only the notes' new name
            self.add(Exclusion(at=fact.at, digests=(digest(new),)))
        return fact

    def undo_rename(self, id: str) -> None:
        """Cancel the rename with this fact. An exclusion made since then goes back with the project."""
        fact = {each.id: each for each in self.facts}.get(id)
        if not isinstance(fact, Rename):
            return
        is_excluded = self.directory.is_excluded(self.directory.subjects[id])
        was_excluded = Directory(each for each in self.facts if each.at <= fact.at).is_excluded(fact.project)
        self.add(*[Undo(at=self.now(), fact=each.id) for each in self.facts if each.at == fact.at])
        if is_excluded and not was_excluded:
            self.add(Exclusion(at=self.now(), digests=(digest(fact.former),)))

    def canonical(self, name: str) -> str:
        return self.directory.names.get(folded(name)) or self.spellings.get(folded(name), name)

    def project_at(self, root: str) -> str:
        return self.directory.repositories.get(self.checkouts[root].key, "")

    def checkouts_of(self, project: str) -> dict[str, KnownCheckout]:
        return {root: checkout for root, checkout in self.checkouts.items() if self.project_at(root) == project}

    def is_excluded(self, project: str) -> bool:
        """Return whether the project's switch is set, or MEMEM_EXCLUDE covers every clone of it."""
        if self.directory.is_excluded(project):
            return True
        if project == GENERAL or not excluded_folders.current().entries:
            return False
        if clones := {each.main_folder for each in self.checkouts_of(project).values()}:
            present = list(filter(Path.exists, clones))
            return all(map(is_covered, present or clones))
        if project in self.covered_folders and is_covered(self.covered_folders[project]):
            return True
        return excluded_folders.covers_folder_named(project)

    def stays_here(self, fact: Fact) -> bool:
        """Return whether a fact must stay out of the vault, as it holds a local path or names an excluded project."""
        if isinstance(fact, ProjectClaim) and fact.is_local:
            return True
        if not (project := self.directory.subjects.get(fact.id)):
            return False
        covered = {each.covered for each in self.checkouts_of(project).values()}
        return covered == {True} or self.is_excluded(project)


class FirstReleaseRecord(BaseModel, extra="forbid"):
    """The content of projects.json as version 0.1 wrote it."""

    identities: dict[str, str] = {}  # the project of a remote, or of a .git folder
    roots: dict[str, str] = {}
    aliases: dict[str, str] = {}
    excluded: dict[str, bool] = {}

    def upgraded(self) -> ProjectRecord:
        record = ProjectRecord()
        for former, project in self.aliases.items():
            record.add(Rename(at=record.now(), project=project, former=former))
        addresses, clones = defaultdict(list), defaultdict(list)
        for key, name in self.identities.items():
            project = self._present(name)
            if key.startswith("/"):
                record.claim(project, [key])
                if key.endswith("/.git"):
                    clones[project].append(Path(key).parent)
            elif not key.startswith("."):  # a remote that is a relative path
                addresses[project].append(remotes.usual_spelling(key))
        for project, keys in addresses.items():
            record.claim(project, keys)
        for root, name in self.roots.items():
            project = self._present(name)
            if not addresses[project]:
                record.claim(project, [root])
            is_worktree = clones[project] and Path(root) not in clones[project]
            main_folder = clones[project][0] if is_worktree else Path(root)
            record.checkouts[root] = KnownCheckout(key=[root, *addresses[project]][-1], main_folder=main_folder)
        for project in self.excluded:
            record.switch(project, exclude=True)
        return record

    def _present(self, name: str) -> str:
        return self.aliases.get(project_name(name), project_name(name))
