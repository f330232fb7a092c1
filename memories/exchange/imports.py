"""Other memories to import: where they are, which an agent may not ask for, and reading claude-mem's and memem's."""

import json
import os
import re
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from django.utils import timezone
from pydantic import BaseModel, ValidationError

from memories import projects, services
from memories.errors import UnreadableNoteError
from memories.exchange import playbooks
from memories.models import ImportedPath
from memories.notes import front_matter, reading
from memories.notes.note import Kind, Note, SourceType
from memories.projects import facts, store
from memories.system.files import decode
from memories.vault import rescan, vault_files

_OPEN_NAMES = (".claude", ".claude-mem", ".codex", ".cursor", ".cursorrules", ".github")  # hidden, but hold notes
_KEY_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", "gcloud"}  # even as the project
_KEY_FILE = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:pem|key|p12|pfx|ppk|jks|keystore|kdbx|env|gpg|asc)"
    r"|(?:(?:.*[_.-])?(?:credentials?|secrets?|service.account)"
    r"|(?:(?:api|ssh|access|auth|deploy|private)[_.-])?(?:passwords?|tokens?|keys?))(?:\.(?!md$)\w+)?"
    r"|auth\.json|keychains",
    re.IGNORECASE,
)

Row = dict[str, object]  # with whatever columns it has, since real databases often lack the later ones
_KINDS = {"bugfix": Kind.FIX, "decision": Kind.DECISION, "discovery": Kind.FACT, "security_alert": Kind.ISSUE}


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str


@dataclass
class OtherVault:
    """What another memem vault, or an export, holds."""

    notes: dict[str, tuple[Note, bytes]] = field(default_factory=dict)  # by path
    identities: list[facts.Fact] = field(default_factory=list)
    playbooks: dict[str, str] = field(default_factory=dict)  # by the file's name
    skipped: list[Skipped] = field(default_factory=list)

    def take_identities(self) -> None:
        with store.editing() as record:
            known = {fact.id for fact in record.facts}
            record.learn([fact for fact in self.identities if fact.id not in known])
        rescan.follow_aliases()

    def take_playbooks(self) -> None:
        for name in {note.project for note, _ in self.notes.values()}:
            if page := self.playbooks.get(playbooks.file_for(name).name):
                playbooks.take_in(projects.canonical(name), page)


def as_note(source: str, content: str, *, title: str, project: str, tags: list[str], **fields: Any) -> Note | Skipped:
    """Make a note of another tool's text. `project` is empty if the source names none."""
    tags = list(dict.fromkeys(["imported", *tags]))
    note = services.draft(content, title=title[:200], source_type=SourceType.IMPORT.value, tags=tags, **fields)
    if reason := services.refusal(note.content):
        return Skipped(source, reason)
    return replace(note, project=project, said_at=None)


def vault_at(folder: Path) -> Path | None:
    """Return the memem/ folder of another vault that this program wrote, given the vault, that folder or its notes."""
    for each in (folder / "memem", folder.parent if folder.name == vault_files.NOTES else folder):
        # The original memem's vaults have the same layout, but other pages.
        is_ours = any(playbooks.BEGIN.encode() in page.read_bytes() for page in each.glob("playbooks/*.md"))
        if is_ours and each.resolve() != vault_files.root().resolve():
            return each
    return None


def read_vault(folder: Traversable) -> OtherVault:
    vault = OtherVault()
    for path, file in _markdown_files(folder):
        with file.open("rb") as opened:
            data = opened.read(reading.MAX_NOTE_BYTES + 1)
        try:
            if path.startswith("projects/"):
                vault.identities.append(facts.parse(data))
            elif path.startswith("playbooks/"):
                vault.playbooks[file.name] = decode(data)
            elif vault_files.is_note_path(path):
                note = reading.parse(data, path=path, modified=date.today()).note  # noqa: DTZ011
                if note.content:
                    vault.notes[path] = (note, data)
        except (UnreadableNoteError, ValueError) as error:
            vault.skipped.append(Skipped(str(file), str(error).partition("\n")[0]))
    return vault


def _markdown_files(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    """Yield each Markdown file and its path. Hidden names are left out, and with them any `..` in an archive."""
    for each in sorted(folder.iterdir(), key=lambda each: (len(each.name), each.name)):
        if vault_files.is_ignored(each.name):
            continue
        if each.is_dir():
            yield from _markdown_files(each, f"{prefix}{each.name}/")
        elif each.name.lower().endswith(".md"):
            yield prefix + each.name, each


@dataclass(frozen=True)
class Importable:
    kind: str
    path: Path


def find_importable(claude_dir: Path) -> list[Importable]:
    """Return the other tools' memories on this machine that have not been imported yet."""
    claude_mem = Path(os.environ.get("CLAUDE_MEM_DATA_DIR") or "~/.claude-mem").expanduser() / "claude-mem.db"
    found = [Importable("a claude-mem database", claude_mem)]
    for folder in sorted({file.parent for file in claude_dir.glob("projects/*/memory/*.md")}):
        found.append(Importable("auto-memory", folder))
    done = set(ImportedPath.objects.values_list("path", flat=True))
    return [each for each in found if each.path.exists() and str(each.path.resolve()) not in done]


def why_off_limits(path: Path, project_root: Path | None) -> str:
    """Return why an agent may not have this path imported, or nothing. The user's own command may read any."""
    real, base = path.resolve(), Path.home().resolve()
    # A session that was started at the top of the disk has no project to speak of.
    if project_root and project_root.name and real.is_relative_to(project_root.resolve()):
        base = project_root.resolve()
    if not real.is_relative_to(base):
        return "it is outside the home folder and the project"
    for name in [*_KEY_FOLDERS.intersection(base.parts), *real.relative_to(base).parts]:
        if _KEY_FILE.fullmatch(name) or (name.startswith(".") and name.lower() not in _OPEN_NAMES):
            return f"{name} may hold credentials"
    return ""


class _ClaudeMemExport(BaseModel):
    observations: list[Row]
    summaries: list[Row] = []


def read_claude_mem_database(file: Path) -> Iterator[Note | Skipped]:
    # Even a read-only connection writes beside a database that has a log, so a copy is opened.
    with tempfile.TemporaryDirectory(prefix="memem-") as folder:
        copy = shutil.copyfile(file, Path(folder, "copy.db"))
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{file}-wal", f"{copy}-wal")
        with closing(sqlite3.connect(copy)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="replace")
            export = {"observations": list(map(dict, database.execute("SELECT * FROM observations")))}
            with suppress(sqlite3.OperationalError):  # early versions have no such table
                export["summaries"] = list(map(dict, database.execute("SELECT * FROM session_summaries")))
    return read_claude_mem_export(export)


def read_claude_mem_export(value: object) -> Iterator[Note | Skipped]:
    try:
        export = _ClaudeMemExport.model_validate(value)
    except ValidationError:
        raise ValueError("its `observations` and `summaries` are not lists of records") from None
    for name, rows in (("observation", export.observations), ("summary", export.summaries)):
        for row in rows:
            yield _note_of_row(f"{name} {row.get('id')}", row)


def _note_of_row(source: str, row: Row) -> Note | Skipped:
    text = defaultdict(str, {column: str(value).strip() for column, value in row.items() if value})
    project = text["merged_into_project"] or text["project"].partition("/")[0]  # parent/worktree
    if project == "observer-sessions":
        return Skipped(source, "it is claude-mem observing itself")
    if text["type"] == "sensitive":
        return Skipped(source, "claude-mem marked it as sensitive")
    story = text["narrative"] or text["text"] or text["learned"] or text["subtitle"]
    facts = "\n".join(f"- {fact}" for fact in _list(row.get("facts")))
    kind = _KINDS.get(text["type"], "")
    day = timezone.localdate()
    with suppress(ValueError):
        day = front_matter.day(text["created_at"] or text["created_at_epoch"]) or day
    return as_note(
        source,
        f"{story}\n\n{facts}".strip() or text["title"],
        title=text["title"] or text["request"],
        project=project,
        kind=str(kind),
        importance=3 if kind else 2,  # the other types mostly say what a session did
        tags=["claude-mem", *_list(row.get("concepts"))],
        paths=_list(row.get("files_modified"))[:12] if kind else [],
        created=day,
        updated=day,
    )


def _list(value: object) -> list[str]:
    """Read a list, which the database holds as JSON."""
    with suppress(ValueError, TypeError, RecursionError):
        value = json.loads(value)  # type: ignore[arg-type]
    return [item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, str)]
