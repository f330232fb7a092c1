"""Storing what an import finds: items from other tools, or the notes of another memem vault as whole files.

It also says what there is to import, and what an agent may not ask for. A source is only ever read.
"""

import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from importlib.resources.abc import Traversable
from pathlib import Path

from memories import projects, services
from memories.errors import UnreadableNoteError
from memories.exchange import pages, playbooks
from memories.models import ImportedPath, Memory
from memories.notes import reading
from memories.notes.note import GENERAL, Note, SourceType, Status, fingerprint
from memories.projects import facts
from memories.projects import store as project_store
from memories.system.files import decode
from memories.vault import audit, rescan, screening, tombstones, vault_files, writer

_OPEN_NAMES = (".claude", ".claude-mem", ".codex", ".cursor", ".cursorrules", ".github")  # hidden, but hold notes
_KEY_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", "gcloud"}  # even as the project
_KEY_FILE = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:pem|key|p12|pfx|ppk|jks|keystore|kdbx|env|gpg|asc)"
    r"|(?:(?:.*[_.-])?(?:credentials?|secrets?|service.account)"
    r"|(?:(?:api|ssh|access|auth|deploy|private)[_.-])?(?:passwords?|tokens?|keys?))(?:\.(?!md$)\w+)?"
    r"|auth\.json|keychains",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Item:
    """A text that is to become a note."""

    source: str
    content: str
    title: str = ""
    project: str = ""  # where the source names one
    kind: str = ""
    importance: int = 3
    tags: list[str] = field(default_factory=list)
    cues: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    created: date
    updated: date


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str


Found = Item | Skipped
Progress = Callable[[int, int], None]


@dataclass
class ImportCounts:
    created: int = 0
    duplicates: int = 0
    held: int = 0  # of those created
    skipped: list[Skipped] = field(default_factory=list)


def store_items(
    found: Sequence[Found],
    *,
    project: str,
    fallback: str,
    dry_run: bool,
    progress: Progress,
) -> ImportCounts:
    """Save each new item as a note. `project` overrides what the source says; `fallback` is for what says nothing."""
    report = ImportCounts()
    seen: set[str] = set()
    for done, each in enumerate(found, 1):
        if isinstance(each, Skipped):
            report.skipped.append(each)
        elif reason := services.refusal((note := _draft(each, project or each.project or fallback)).content):
            report.skipped.append(Skipped(each.source, reason))
        elif note.id in seen or _is_known(note):
            report.duplicates += 1
        else:
            seen.add(note.id)
            report.created += 1
            report.held += bool(screening.objection(note))
            if not dry_run:
                services.save_memory(note, actor=audit.IMPORT)
        progress(done, len(found))

    return report


def _draft(item: Item, project: str) -> Note:
    note = services.draft(
        item.content,
        title=item.title[:200],
        project=project,
        source_type=SourceType.IMPORT.value,
        kind=item.kind,
        importance=item.importance,
        tags=list(dict.fromkeys(["imported", *item.tags])),
        cues=item.cues,
        paths=item.paths,
        created=item.created,
        updated=item.updated,
    )
    # A stable id lets a second run recognise a note that has been edited or moved since.
    id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"import\n{note.project}\n{fingerprint(note.content)}"))
    return replace(note, id=id, said_at=None)


def _is_known(note: Note) -> bool:
    """Return whether the note is stored already, or was and the user has since forgotten or deleted it."""
    text = fingerprint(note.content)
    same = Memory.objects.filter(fingerprint=text, project__in=[note.project, GENERAL])
    return Memory.objects.filter(id=note.id).exists() or same.exists() or tombstones.contains(text, note.project)


@dataclass
class VaultContents:
    notes: dict[str, tuple[Note, bytes]] = field(default_factory=dict)  # by path
    identities: list[facts.Fact] = field(default_factory=list)
    playbooks: dict[str, str] = field(default_factory=dict)  # by the file's name
    skipped: list[Skipped] = field(default_factory=list)


def vault_at(folder: Path) -> Path | None:
    """Return the memem/ folder of another vault that this program wrote, given the vault, that folder or its notes."""
    candidates = [folder / "memem", folder, *([folder.parent] if folder.name == vault_files.NOTES else [])]
    for each in candidates:
        if _has_our_playbooks(each) and each.resolve() != vault_files.root().resolve():
            return each
    return None


def _has_our_playbooks(folder: Path) -> bool:
    """Tell our vaults from the original memem's, which have the same layout but other pages."""
    for page in folder.glob("playbooks/*.md"):
        with suppress(OSError, ValueError):
            if playbooks.BEGIN in decode(page.read_bytes()):
                return True
    return False


def read_vault(folder: Traversable) -> VaultContents:
    contents = VaultContents()
    for path, file in _markdown_files(folder):
        try:
            _read_vault_file(contents, path, file)
        except (UnreadableNoteError, ValueError) as error:
            contents.skipped.append(Skipped(str(file), str(error).partition("\n")[0]))
    return contents


def store_vault(contents: VaultContents, report: ImportCounts, *, dry_run: bool, progress: Progress) -> None:
    """Add another vault's new notes as the files that they are, so that nothing of them is lost."""
    report.skipped += contents.skipped
    if not dry_run:
        with project_store.editing() as record:
            known = {fact.id for fact in record.facts}
            record.learn([fact for fact in contents.identities if fact.id not in known])
        rescan.follow_aliases()
    new = {path: each for path, each in contents.notes.items() if not _is_here_already(each[0])}
    report.duplicates += len(contents.notes) - len(new)
    seen = set()
    for done, (path, (note, data)) in enumerate(new.items(), 1):
        if note.id in seen:
            report.skipped.append(Skipped(path, "another file has the same id"))
            continue
        seen.add(note.id)
        report.created += 1
        report.held += screening.held_if_steering(note).status == Status.HELD
        if not dry_run:
            with writer.change(audit.IMPORT) as change:
                change.add_file(path, data)
        progress(done, len(new))
    if not dry_run:
        _take_playbooks(contents)


def _markdown_files(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    """Yield each Markdown file and its path. Hidden names are left out, and with them any `..` in an archive."""
    for each in sorted(folder.iterdir(), key=lambda each: (len(each.name), each.name)):
        if vault_files.is_ignored(each.name):
            continue
        if each.is_dir():
            yield from _markdown_files(each, f"{prefix}{each.name}/")
        elif each.name.lower().endswith(".md"):
            yield prefix + each.name, each


def _read_vault_file(contents: VaultContents, path: str, file: Traversable) -> None:
    with file.open("rb") as opened:
        data = opened.read(reading.MAX_NOTE_BYTES + 1)
    if vault_files.is_note_path(path):
        note = reading.parse(data, path=path, modified=date.today()).note  # noqa: DTZ011
        if note.content:
            contents.notes[path] = (note, data)
    elif path.startswith("projects/"):
        contents.identities.append(facts.parse(data))
    elif path.startswith("playbooks/"):
        contents.playbooks[file.name] = decode(data)


def _is_here_already(note: Note) -> bool:
    """Return whether the note is known by its id, by its text if it is active, or as something deleted here."""
    text, project = fingerprint(screening.cleaned(note).content), projects.canonical(note.project)
    if Memory.objects.filter(id=note.id).exists() or tombstones.contains(text, project):
        return True
    return note.status == Status.ACTIVE and Memory.objects.active().filter(fingerprint=text, project=project).exists()


def _take_playbooks(contents: VaultContents) -> None:
    for name in {note.project for note, _ in contents.notes.values()}:
        if page := contents.playbooks.get(playbooks.file_for(name).name):
            pages.take_in(projects.canonical(name), page)


@dataclass(frozen=True)
class Importable:
    kind: str
    path: Path


def find_importable(claude_dir: Path) -> list[Importable]:
    """Return the other tools' memories on this machine that have not been imported yet."""
    claude_mem = Path(os.environ.get("CLAUDE_MEM_DATA_DIR") or "~/.claude-mem").expanduser() / "claude-mem.db"
    folders = sorted({file.parent for file in claude_dir.glob("projects/*/memory/*.md")})
    found = [
        Importable("a claude-mem database", claude_mem),
        *(Importable("auto-memory", folder) for folder in folders),
    ]
    done = set(ImportedPath.objects.values_list("path", flat=True))
    return [each for each in found if each.path.exists() and str(each.path.resolve()) not in done]


def mark_imported(path: Path) -> None:
    ImportedPath.objects.get_or_create(path=str(path.resolve()))


def why_off_limits(path: Path, project_root: Path | None) -> str:
    """Return why an agent may not have this path imported, or nothing. The user's own command may read any."""
    real = path.resolve()
    # A session that was started at the top of the disk has no project to speak of.
    bases = [*([project_root.resolve()] if project_root and project_root.name else []), Path.home().resolve()]
    if not (base := next((each for each in bases if real.is_relative_to(each)), None)):
        return "it is outside the home folder and the project"
    for name in [*_KEY_FOLDERS.intersection(base.parts), *real.relative_to(base).parts]:
        if _KEY_FILE.fullmatch(name) or (name.startswith(".") and name.lower() not in _OPEN_NAMES):
            return f"{name} may hold credentials"
    return ""
