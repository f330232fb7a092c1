"""`import`: recognising what a path holds, and storing what is new in it."""

import sqlite3
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from django.db.models import Max, QuerySet

from memem_site.operations import exporting
from memem_site.operations.exporting import Dialogue
from memories import projects, services
from memories.errors import MememError
from memories.exchange import claude_mem, documents, imports
from memories.exchange.documents import Guard
from memories.exchange.imports import OtherVault, Skipped
from memories.models import ImportedPath, Memory
from memories.notes.note import GENERAL, Note, Status, fingerprint
from memories.vault import audit, erasures, screening, vault_files, writer
from mining.lessons.chunks import Estimate, of_sizes
from mining.llm.asker import THE_USER, Asker
from mining.sessions import chat_exports, positions
from mining.sessions.chat_exports import Chat, Export

MAX_EXPORT_BYTES = 1_000_000_000  # of JSON, unpacked; the pictures in an archive are never opened

Found = Note | OtherVault | Chat | Dialogue | Skipped
Progress = Callable[[int, int], None]


@dataclass
class Imported:
    created: int = 0
    duplicates: int = 0
    held: int = 0  # of those created
    skipped: list[Skipped] = field(default_factory=list)
    sessions: int = 0
    estimate: Estimate = field(default_factory=lambda: of_sizes([]))  # of mining those sessions
    next: str = ""
    dry_run: bool = False


def _no_guard(file: Path) -> str:
    return ""


def import_path(
    path: Path,
    *,
    project: str = "",
    fallback: str = GENERAL,
    dry_run: bool = False,
    guard: Guard = _no_guard,
    asker: Asker = THE_USER,
    progress: Progress = lambda done, total: None,
) -> Imported:
    """Import whatever the path holds. All the notes that it writes are one change set.

    `project` overrides what the source says, and `fallback` is for what says nothing.
    """
    vault_files.require()
    try:
        if reason := guard(path):
            raise MememError(f"{path} is not imported: {reason}. The user can run `memem import` on it.")
        found = list(_read(path, guard, Export(MAX_EXPORT_BYTES), takes_whole=guard is _no_guard and not project))
    except (OSError, ValueError, RuntimeError, sqlite3.DatabaseError, zipfile.BadZipFile, zlib.error) as error:
        raise MememError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    importer = _Importer(project, fallback, asker, Imported(dry_run=dry_run))
    with audit.action(f"the import of {path.name}"):
        for done, each in enumerate(found, 1):
            importer.add(each, progress)
            progress(done, len(found))
    if not dry_run:
        ImportedPath.objects.get_or_create(path=str(path.resolve()))
    report, texts = importer.report, importer.unmined.values()
    report.sessions = len(texts)
    report.estimate = of_sizes([(len(text), len(text.encode(errors="replace"))) for text in texts if text])
    if any(texts):
        report.next = f"To mine: {report.estimate}. Nothing is mined until you run `memem mine --history`."
    return report


class _Importer:
    """Counts what was found, and stores what is new unless this is a dry run."""

    def __init__(self, project: str, fallback: str, asker: Asker, report: Imported) -> None:
        self.report = report
        self.unmined: dict[str, str] = {}  # the text of each new session, by its id
        self._project, self._fallback, self._asker = project, fallback, asker
        self._positions = positions.load()
        self._new_ids: set[str] = set()

    def add(self, found: Found, progress: Progress) -> None:
        match found:
            case Skipped():
                self.report.skipped.append(found)
            case Note():
                self._add_note(found)
            case OtherVault():
                self._add_vault(found, progress)
            case Chat() if chat_exports.is_new(found):
                self.unmined[found.id] = found.text
                if not self.report.dry_run:
                    chat_exports.store(found, projects.canonical(self._project), self._positions.get(found.id))
            case Dialogue() if found.is_new(self._positions.get(found.session.id)):
                self.unmined[found.session.id] = "".join(turn.text for turn in found.turns if not turn.mined)
                if not self.report.dry_run:
                    found.restore()
            case _:
                self.report.duplicates += 1

    def _add_note(self, found: Note) -> None:
        note = replace(found, project=projects.canonical(self._project or found.project or self._fallback))
        # Unless the source itself says `general`, an agent gets no more into it than by a save.
        if found.project != GENERAL:
            note, remark = self._asker.placed(note, [])
            if remark:
                self.report.next = f"Notes that do not apply everywhere went to {note.project}; the user can move them."
        text = fingerprint(note.content)
        # A stable id lets a second run recognise a note that has been edited or moved since.
        note = replace(note, id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"import\n{note.project}\n{text}")))
        if self._count(note, Memory.objects.filter(fingerprint=text, project__in=[note.project, GENERAL])):
            services.save_memory(note, actor=audit.IMPORT)

    def _add_vault(self, vault: OtherVault, progress: Progress) -> None:
        """Add another vault's new notes as the files that they are, so that nothing of them is lost."""
        self.report.skipped += vault.skipped
        if not self.report.dry_run:
            vault.take_identities()
        # Only an active note can repeat one of ours. The others come in any case, since notes point to them.
        ours = Memory.objects.active().filter(key__lte=Memory.objects.aggregate(last=Max("key", default=0))["last"])
        for done, (path, (as_written, data)) in enumerate(vault.notes.items(), 1):
            note = replace(screening.cleaned(as_written), project=projects.canonical(as_written.project))
            twins = ours.filter(fingerprint=fingerprint(note.content), project=note.project, status=note.status)
            if note.id in self._new_ids:  # such as a sync client's copy, whose text may differ
                self.report.skipped.append(Skipped(path, "another file has the same id"))
            elif self._count(note, twins):
                with writer.change(audit.IMPORT) as change:
                    change.add_file(path, data)
            progress(done, len(vault.notes))
        if not self.report.dry_run:
            vault.take_playbooks()

    def _count(self, note: Note, twins: QuerySet[Memory]) -> bool:
        """Count the note, and return whether it is to be written. One that the user has deleted is not new."""
        is_stored = note.id in self._new_ids or Memory.objects.filter(id=note.id).exists() or twins.exists()
        if is_stored or erasures.was_deleted(fingerprint(note.content), note.project):
            self.report.duplicates += 1
            return False
        self._new_ids.add(note.id)
        self.report.created += 1
        self.report.held += screening.held_if_steering(note).status == Status.HELD
        return not self.report.dry_run


def _read(path: Path, guard: Guard, export: Export, *, takes_whole: bool = False) -> Iterable[Found]:
    """Return what the path holds. `takes_whole` lets memem's own notes come as they are, approvals and guards too."""
    if path.is_dir():
        return _read_folder(path, guard, export, imports.vault_at(path) if takes_whole else None)
    if not path.is_file():
        raise ValueError("there is no such file or folder")
    if exporting.is_export(path):
        if not takes_whole:
            raise MememError(f"{path} is an export of memem's. Only `memem import`, without --project, reads that.")
        return exporting.read(path)
    with path.open("rb") as opened:
        start = opened.read(16)
    if start.startswith(b"SQLite format 3"):
        return claude_mem.read_database(path)
    if start.startswith(b"PK\3\4") or path.suffix.lower() == ".zip":
        return export.read_archive(path)
    if path.suffix.lower() in ("", *documents.SUFFIXES):
        return documents.read_file(path)
    if path.suffix.lower() != ".json":
        raise ValueError("it is not Markdown, text, a claude-mem database or a chat export")
    export.count(path.stat().st_size)
    value = chat_exports.parse_json(path.read_bytes())
    if isinstance(value, dict) and "observations" in value:
        return claude_mem.read_export(value)
    return chat_exports.chats_in(str(path), value)


def _read_folder(folder: Path, guard: Guard, export: Export, vault: Path | None) -> Iterator[Found]:
    if vault:
        yield imports.read_vault(vault)
        if vault.parent != folder:
            return
    files = sorted(folder.iterdir())
    parts = [each for each in files if chat_exports.is_part(each.name) or each.name == "claude-mem.db"]
    if not parts:
        yield from documents.read_folder(folder, guard, leaving_out=vault)
        return
    for file in parts:
        try:
            yield from [Skipped(str(file), reason)] if (reason := guard(file)) else _read(file, guard, export)
        except ValueError as error:  # one bad part does not spoil the others
            if len(parts) == 1 or isinstance(error, chat_exports.TooLargeError):
                raise
            yield Skipped(str(file), str(error))
    yield from chat_exports.left_unread(map(str, folder.rglob("*")))
