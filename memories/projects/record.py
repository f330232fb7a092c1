"""This machine's record of projects: every fact that it has seen, and what holds only here."""

from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from django.utils import timezone
from pydantic import BaseModel

from memories.note import GENERAL, folded
from memories.projects import globs
from memories.projects.directory import Directory
from memories.projects.facts import Claim, Fact


class Checkout(BaseModel, frozen=True):
    """A repository as it was last seen in a folder."""

    key: str  # of its claim
    main_folder: Path
    born: str = ""  # a stamp from `git init`, which tells a changed remote from another repository in the same place
    covered: bool = False  # by MEMEM_EXCLUDE, which the next process may not have in its environment


class Record(BaseModel, extra="forbid"):
    facts: list[Fact] = []
    checkouts: dict[str, Checkout] = {}  # by their root
    spellings: dict[str, str] = {}  # the first one seen, for names that no fact has
    covered_folders: dict[str, Path] = {}  # outside git and under MEMEM_EXCLUDE, by their project
    strays: dict[str, str] = {}  # from the name that notes were written under here, to the one that they should have
    vault: str = ""
    vault_stamp: str = ""  # of its folder of facts, when that was last read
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
        before = {root: self.project_at(root) for root in self.checkouts}
        self.add(*facts)
        for name in set(before.values()):
            after = {self.project_at(root) for root in before if before[root] == name}
            if len(after) == 1 and self.directory.present(name) not in after:
                self.strays[name] = after.pop()

    def now(self) -> datetime:
        """Later than every known fact, whatever another machine's clock said."""
        return max([timezone.now(), *(fact.at + timedelta(microseconds=1) for fact in self.facts)])

    def claim(self, project: str, keys: list[str]) -> None:
        self.add(Claim(at=self.now(), project=project, keys=tuple(dict.fromkeys(keys))))

    def canonical(self, name: str) -> str:
        return self.directory.names.get(folded(name)) or self.spellings.get(folded(name), name)

    def project_at(self, root: str) -> str:
        return self.directory.project_of([self.checkouts[root].key])

    def checkouts_of(self, project: str) -> list[Checkout]:
        repositories = self.directory.repositories
        return [each for each in self.checkouts.values() if repositories.get(each.key) == project]

    def is_excluded(self, project: str) -> bool:
        """By its switch, or because MEMEM_EXCLUDE covers every clone of it."""
        if self.directory.is_excluded(project):
            return True
        if project == GENERAL or not globs.patterns():
            return False
        clones = {each.main_folder for each in self.checkouts_of(project)}
        if not clones:
            folder = self.covered_folders.get(project)
            return (folder is not None and globs.cover(folder)) or globs.cover_folder_named(project)
        present = [folder for folder in clones if folder.exists()]
        return all(globs.cover(folder) for folder in present or clones)

    def stays_here(self, fact: Fact) -> bool:
        """Whether it holds a local path, or names an excluded project."""
        if isinstance(fact, Claim) and fact.is_local:
            return True
        project = self.directory.subjects.get(fact.id)
        if not project:
            return False
        checkouts = self.checkouts_of(project)
        return self.is_excluded(project) or (bool(checkouts) and all(each.covered for each in checkouts))
