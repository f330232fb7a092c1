"""What is known about projects, as facts that are added and never changed.

Each fact is one small file in the vault, named by its content, so two machines never write different text to one file.
"""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Literal

import frontmatter
import yaml
from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter

from memories.notes.note import folded
from memories.system import remotes

FIRST_COMMIT = f"{remotes.LOCAL_HOST}commit-"  # begins the made-up address of a repository that has no remote
_EXPLANATION = "Written by memem."  # short, or git would take one such file for a renaming of another


class _Fact(BaseModel, frozen=True):
    at: AwareDatetime  # every machine replays the facts in this order

    @property
    def id(self) -> str:
        return digest(self.model_dump_json())


class ProjectClaim(_Fact, frozen=True):
    """These keys are one repository, and it is this project. A key is an address, or a local path."""

    kind: Literal["claim"] = "claim"
    project: str
    keys: tuple[str, ...] = Field(min_length=1)

    @property
    def is_local(self) -> bool:
        return self.keys[0].startswith("/")


class Rename(_Fact, frozen=True):
    """The former project is now this one. If this one exists already, that is a merge."""

    kind: Literal["rename"] = "rename"
    project: str
    former: str


class Exclusion(_Fact, frozen=True):
    """A project is excluded. It is named by digests of its name and addresses, which must stay out of the vault."""

    kind: Literal["exclusion"] = "exclusion"
    digests: tuple[str, ...]
    lifted: bool = False


class Undo(_Fact, frozen=True):
    """The fact with this id no longer holds."""

    kind: Literal["undo"] = "undo"
    fact: str


Fact = Annotated[ProjectClaim | Rename | Exclusion | Undo, Field(discriminator="kind")]


def digest(text: str) -> str:
    return hashlib.sha256(folded(text).encode(errors="replace")).hexdigest()[:16]


def render(fact: Fact) -> bytes:
    """Write a fact as Markdown, which is all that some sync clients carry."""
    page = frontmatter.Post(_EXPLANATION, **fact.model_dump(mode="json"))
    return f"{frontmatter.dumps(page)}\n".encode()


def parse(data: bytes) -> Fact:
    """Read a fact from its file. Raises ValueError if that holds none."""
    try:
        return TypeAdapter(Fact).validate_python(frontmatter.loads(data.decode("utf-8-sig")).metadata)
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(error) from None


class Directory:
    """The projects as they are now, worked out by replaying the facts. Every name that is a key here is folded."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self.repositories: dict[str, str] = {}  # the project of each key
        self.names: dict[str, str] = {}  # the project that each name, present or former, stands for
        self.folders: dict[str, str] = {}  # where renames took a plain folder's name, even if it is in use again
        self.digests: set[str] = set()  # of what is excluded
        self.subjects: dict[str, str] = {}  # the project that each fact names, by the fact's id
        ordered = sorted(facts, key=lambda fact: (fact.at, fact.id))
        undone = {fact.fact for fact in ordered if isinstance(fact, Undo)}
        for fact in ordered:
            if fact.id in undone:
                if isinstance(fact, Rename):  # it still names the project, which may be excluded
                    self.subjects[fact.id] = self.present(fact.former)
            elif isinstance(fact, ProjectClaim):
                self._claim(fact)
            elif isinstance(fact, Rename):
                self._move(self.present(fact.former), fact.project)
                self.subjects[fact.id] = fact.project
            elif isinstance(fact, Exclusion):
                self.digests = self.digests - {*fact.digests} if fact.lifted else self.digests | {*fact.digests}

    def present(self, name: str) -> str:
        """Return the name that this one leads to after all renames."""
        return self.names.get(folded(name), name)

    def is_named(self, project: str) -> bool:
        """Return whether a claim or a rename gives a project exactly this name now."""
        return self.names.get(folded(project)) == project

    def project_of(self, keys: Sequence[str]) -> str:
        return next((self.repositories[key] for key in keys if key in self.repositories), "")

    def is_one_project(self, keys: Sequence[str]) -> bool:
        found = {self.repositories.get(key) for key in keys}
        return len(found) == 1 and None not in found

    def addresses(self, project: str) -> list[str]:
        return [key for key, name in self.repositories.items() if name == project and not key.startswith("/")]

    def remotes(self, project: str) -> list[str]:
        return [each for each in self.addresses(project) if not each.startswith(FIRST_COMMIT)]

    def is_excluded(self, project: str) -> bool:
        """Return whether the project's switch is set."""
        return bool(self.digests) and not self.digests.isdisjoint(map(digest, [project, *self.addresses(project)]))

    def free_name(self, wanted: str, key: str) -> str:
        """Return the wanted name, or if another repository has that, one that says which repository is meant."""
        path = Path(key.removesuffix("/.git"))
        choices = [wanted, path.name]
        if not path.parent.name.startswith(remotes.LOCAL_HOST):
            choices.append(f"{path.parent.name}-{wanted}")
        numbered = (f"{wanted}-{number}" for number in count(2))
        taken = set(self.repositories.values())
        return next(name for name in chain(choices, numbered) if self.present(name) not in taken)

    def _claim(self, claim: ProjectClaim) -> None:
        project = self.present(claim.project)
        is_taken = bool(self.addresses(project)) and not claim.is_local
        if known := self.project_of(claim.keys):
            # Two machines gave one repository two names before they met.
            if not is_taken and folded(project) != folded(known):
                self._move(project, known)
            project = known
        elif is_taken:
            # They gave two repositories one name.
            project = self.free_name(claim.project, claim.keys[0])
        for key in claim.keys:
            if self.repositories.setdefault(key, project) != project:
                self._move(self.repositories[key], project)
        self.names[folded(project)] = project
        self.subjects[claim.id] = project

    def _move(self, old: str, new: str) -> None:
        for table in (self.repositories, self.names, self.folders, self.subjects):
            for key, name in table.items():
                if folded(name) in (folded(old), folded(new)):
                    table[key] = new
        self.names[folded(old)] = self.names[folded(new)] = new
        self.folders.setdefault(folded(old), new)
        if digest(old) in self.digests:
            self.digests.remove(digest(old))
            self.digests.add(digest(new))
