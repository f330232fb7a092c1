"""Other memories to import: where they are, which an agent may not ask for, and reading another memem vault."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from memories import projects, services
from memories.errors import UnreadableNoteError
from memories.exchange import playbooks
from memories.models import ImportedPath
from memories.notes import reading
from memories.notes.note import Note, SourceType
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
