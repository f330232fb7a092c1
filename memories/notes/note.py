"""One memory, as its file describes it."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, TypeVar

from django.db.models import TextChoices

from memories.safety import private
from memories.safety.redaction import redact

Item = TypeVar("Item")

SCHEMA_VERSION = 1
GENERAL = "general"  # the project whose memories apply everywhere
MAX_CONTENT_CHARS = 100_000
# The keys that make a rule checkable, besides the switch `at_finish`. `memories.checks.rules` gives them their meaning.
CONDITIONS = ("must_run", "must_have", "must_not_have", "must_change", "on_branches", "unless")


class Status(TextChoices):
    ACTIVE = "active"
    DEPRECATED = "deprecated"
    HELD = "held"


class SourceType(TextChoices):
    MINED = "mined"
    USER = "user"
    IMPORT = "import"


class Kind(TextChoices):
    DECISION = "decision"
    CONVENTION = "convention"
    FIX = "fix"
    PREFERENCE = "preference"
    ISSUE = "issue"
    FACT = "fact"
    PROCEDURE = "procedure"


RULE_KINDS = (Kind.PREFERENCE, Kind.CONVENTION)


@dataclass(frozen=True, kw_only=True)
class Note:
    """Each field but `content` is the front-matter key of the same name."""

    id: str
    title: str
    content: str
    project: str = GENERAL
    tags: list[str] = field(default_factory=list)
    related: list[str] = field(default_factory=list)
    created: date
    updated: date
    source_type: str = SourceType.USER.value
    source_session: str = ""
    importance: int = 3
    status: str = Status.ACTIVE.value
    valid_to: date | None = None
    contradicts: list[str] = field(default_factory=list)

    # The rest are written only when they are set.
    kind: str = ""
    cues: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    evidence: str = ""
    said_by: str = ""  # "user" or "assistant"
    said_at: datetime | None = None
    sessions: int = 0  # in how many it was asked for, or its failure came, if that recurs
    branch: str = ""
    replaced_by: str = ""
    see_also: list[str] = field(default_factory=list)
    reason: str = ""  # why it is held, deprecated or in conflict
    checksum: str = ""  # `digest` when the miner last wrote the text; a mismatch means a human edited it
    reviewed: str = ""  # `digest` when the user approved the text
    commands: list[str] = field(default_factory=list)  # beginnings of the shell commands that it is about
    errors: list[str] = field(default_factory=list)  # literal fragments of the error that it cures
    must_run: list[str] = field(default_factory=list)  # commands that must have succeeded since the last edit
    must_have: list[str] = field(default_factory=list)  # the command must contain one of these
    must_not_have: list[str] = field(default_factory=list)  # neither the command nor added lines may contain one
    must_change: list[str] = field(default_factory=list)  # one of these paths must have changed too
    on_branches: list[str] = field(default_factory=list)  # the rule holds only on these
    unless: list[str] = field(default_factory=list)  # a command that contains one of these is excused
    at_finish: bool = False  # it is also judged at the end of a turn that changed files
    guard: bool = False  # a call that breaks the rule is stopped
    pinned: bool = False  # every context starts with it, in full
    only_on_branch: str = ""  # the unmerged branch that it holds on
    replaces_on_merge: list[str] = field(default_factory=list)  # the memories that it retires once that is merged
    triggers_checked: bool = False  # the model has had its turn at giving it cues, `commands` and `errors`
    conditions_checked: bool = False  # and at giving it conditions
    self_armed: bool = False  # memem has made it a guard, which it does only once

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.title}\n{self.content}".encode()).hexdigest()[:12]

    @property
    def has_conditions(self) -> bool:
        return any(getattr(self, key) for key in CONDITIONS)

    def changes_to(self, other: "Note") -> dict[str, Any]:
        """Return the fields in which the other note differs, with its values."""
        return {key: value for key, value in vars(other).items() if value != getattr(self, key)}


def distinct(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))


def fingerprint(content: str) -> str:
    """Return a hash that is equal for texts that differ only in case, spacing, or the full stop at the end.

    Other punctuation counts: `x > 0` and `x < 0` are different statements.
    """
    text = " ".join(unicodedata.normalize("NFKC", content).casefold().split()).rstrip(".!。 ")
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def title_from(content: str) -> str:
    """Make a title for text that came without one: its first sentence, shortened."""
    line = next((line for line in private.strip(content).splitlines() if line.strip(" \t#-*>`")), "Untitled")
    sentence = re.split(r"(?<=[.!?])\s|[。！？]", redact(line[:1000]).strip().lstrip("#-*> "), maxsplit=1)[0]
    title = " ".join(sentence.split()).rstrip(".") or "Untitled"
    return title if len(title) <= 80 else title[:79].rsplit(" ", 1)[0] + "…"


def title_mark(title: str) -> str:
    """Return the `auto_title` that marks a title as taken from the text, so that it follows the text."""
    return hashlib.sha256(title.encode()).hexdigest()[:8]


def folded(name: str) -> str:
    """Return a project's or folder's name as it is compared: without case, and in one Unicode form."""
    return unicodedata.normalize("NFC", name.casefold())


def project_name(name: str) -> str:
    """Normalise the spelling of a project's name. The original memem called `general` "default"."""
    name = " ".join(unicodedata.normalize("NFC", name).removeprefix("[[").removesuffix("]]").split())[:200]
    return GENERAL if name.lower() in ("", "default", "null", "~", GENERAL) else name
