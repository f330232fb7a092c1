"""What is known about projects, as facts that are added and never changed.

Each is one small file in the vault, named by its content, so two machines never write different text to one file.
"""

import hashlib
from typing import Annotated, Literal

import frontmatter
import yaml
from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter

from memories.note import folded

_EXPLANATION = "Written by memem."  # short, or git would take one such file for a renaming of another


class _Fact(BaseModel, frozen=True):
    at: AwareDatetime  # every machine replays the facts in this order

    @property
    def id(self) -> str:
        return digest(self.model_dump_json())


class Claim(_Fact, frozen=True):
    """These keys are one repository, and it is this project. A key is a remote's address, or a local path."""

    kind: Literal["claim"] = "claim"
    project: str
    keys: tuple[str, ...] = Field(min_length=1)

    @property
    def is_local(self) -> bool:
        return self.keys[0].startswith("/")


class Rename(_Fact, frozen=True):
    """If the project exists already, the former one is merged into it."""

    kind: Literal["rename"] = "rename"
    project: str
    former: str


class Exclusion(_Fact, frozen=True):
    """It holds digests of a project's name and addresses, since those must stay out of the vault."""

    kind: Literal["exclusion"] = "exclusion"
    digests: tuple[str, ...]
    lifted: bool = False


class Undo(_Fact, frozen=True):
    kind: Literal["undo"] = "undo"
    fact: str


Fact = Annotated[Claim | Rename | Exclusion | Undo, Field(discriminator="kind")]


def digest(text: str) -> str:
    return hashlib.sha256(folded(text).encode(errors="replace")).hexdigest()[:16]


def render(fact: Fact) -> bytes:
    """As Markdown, which is all that some sync clients carry."""
    page = frontmatter.Post(_EXPLANATION, **fact.model_dump(mode="json"))
    return f"{frontmatter.dumps(page)}\n".encode()


def parse(data: bytes) -> Fact:
    """Raises ValueError if the file holds no fact."""
    try:
        return TypeAdapter(Fact).validate_python(frontmatter.loads(data.decode("utf-8-sig")).metadata)
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(error) from None
