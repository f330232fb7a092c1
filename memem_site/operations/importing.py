"""`import`: recognising what a path holds, and handing it to its importer."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from memem_site.operations import exporting
from memem_site.operations.exporting import Dialogue
from memories import projects
from memories.errors import MememError
from memories.exchange import claude_mem, documents, imports
from memories.exchange.documents import Guard
from memories.exchange.imports import Found, ImportCounts, Item, Progress, Skipped
from memories.notes.note import GENERAL
from memories.vault import audit, vault_files
from mining.lessons.chunks import Estimate, of_sizes
from mining.sessions import chat_exports, positions
from mining.sessions.chat_exports import Export
from mining.sources.chats import Chat

MAX_EXPORT_BYTES = 1_000_000_000  # of JSON, unpacked; the pictures in an archive are never opened


@dataclass(frozen=True)
class Imported:
    created: int
    duplicates: int
    held: int  # of those created
    skipped: list[Skipped]
    sessions: int
    estimate: Estimate  # of mining those sessions
    next: str
    dry_run: bool


def _no_guard(file: Path) -> str:
    return ""


def import_path(
    path: Path,
    *,
    project: str = "",
    fallback: str = GENERAL,
    dry_run: bool = False,
    guard: Guard = _no_guard,
    progress: Progress = lambda done, total: None,
) -> Imported:
    """Import whatever the path holds. All the notes that it writes are one change set."""
    vault_files.require()
    try:
        if reason := guard(path):
            raise MememError(f"{path} is not imported: {reason}. The user can run `memem import` on it.")
        found = list(_read_anything(path, guard, project))
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise MememError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    with audit.action(f"the import of {path.name}"):
        notes = [each for each in found if isinstance(each, Item | Skipped)]
        report = imports.store_items(notes, project=project, fallback=fallback, dry_run=dry_run, progress=progress)
        for each in found:
            if isinstance(each, imports.VaultContents):
                imports.store_vault(each, report, dry_run=dry_run, progress=progress)
    chats = _store_chats([each for each in found if isinstance(each, Chat)], report, project, dry_run, progress)
    dialogues = _store_dialogue([each for each in found if isinstance(each, Dialogue)], report, dry_run)
    if not dry_run:
        imports.mark_imported(path)
    unmined = [chat.text for chat in chats]
    unmined += filter(None, ["".join(turn.text for turn in each.turns if not turn.mined) for each in dialogues])
    cost = of_sizes([(len(text), len(text.encode(errors="replace"))) for text in unmined])
    next_step = f"To mine: {cost}. Nothing is mined until you run `memem mine --history`." if unmined else ""
    sessions = len(chats) + len(dialogues)
    return Imported(**vars(report), sessions=sessions, estimate=cost, next=next_step, dry_run=dry_run)


def _store_chats(
    chats: list[Chat], report: ImportCounts, project: str, dry_run: bool, progress: Progress
) -> list[Chat]:
    every = {each.id: each for each in chats}
    new = [chat for chat in every.values() if chat_exports.is_new(chat)]
    report.duplicates += len(every) - len(new)
    if not dry_run:
        recorded = positions.load()
        for done, chat in enumerate(new, 1):
            chat_exports.store(chat, projects.canonical(project), recorded.get(chat.id))
            progress(done, len(new))
    return new


def _store_dialogue(dialogues: list[Dialogue], report: ImportCounts, dry_run: bool) -> list[Dialogue]:
    new = exporting.new_among(dialogues)
    report.duplicates += len(dialogues) - len(new)
    if not dry_run:
        for each in new:
            exporting.restore(each)
    return new


def _read_anything(path: Path, guard: Guard, project: str) -> Iterator[Found | Chat | imports.VaultContents | Dialogue]:
    """Yield what the path holds: memem's own export or vault, or else another tool's notes or chats."""
    # A note that comes whole keeps its approval and its guard, so only the user's own command takes one in so.
    takes_whole = guard is _no_guard and not project
    if path.is_file() and exporting.is_export(path):
        if not takes_whole:
            raise MememError(f"{path} is an export of memem's. Only `memem import`, without --project, reads that.")
        with zipfile.ZipFile(path) as archive:
            exporting.check(archive)
            yield imports.read_vault(zipfile.Path(archive))
            yield from exporting.dialogue_in(archive)
    elif takes_whole and (other := imports.vault_at(path)):
        yield imports.read_vault(other)
        if other.parent == path:
            yield from documents.read_folder(path, guard, leaving_out=other)
    else:
        yield from _read(path, guard, Export(MAX_EXPORT_BYTES))


def _read(path: Path, guard: Guard, export: Export) -> Iterator[Found | Chat]:
    if path.is_dir():
        yield from _read_folder(path, guard, export)
        return
    if not path.is_file():
        raise ValueError("there is no such file or folder")
    with path.open("rb") as opened:
        start = opened.read(16)
    if start.startswith(b"SQLite format 3"):
        yield from claude_mem.read_database(path)
    elif start.startswith(b"PK\3\4") or path.suffix.lower() == ".zip":
        yield from export.read_archive(path)
    elif path.suffix.lower() == ".json":
        yield from _read_json(path, export)
    elif path.suffix.lower() in ("", *documents.SUFFIXES):
        yield from documents.read_file(path)
    else:
        raise ValueError("it is not Markdown, text, a claude-mem database or a chat export")


def _read_folder(folder: Path, guard: Guard, export: Export) -> Iterator[Found | Chat]:
    files = sorted(folder.iterdir())
    parts = [each for each in files if chat_exports.is_part(each.name) or each.name == "claude-mem.db"]
    if not parts:
        yield from documents.read_folder(folder, guard)
        return
    for file in parts:
        try:
            yield from [Skipped(str(file), reason)] if (reason := guard(file)) else _read(file, guard, export)
        except ValueError as error:  # one bad part does not spoil the others
            if len(parts) == 1 or isinstance(error, chat_exports.TooLargeError):
                raise
            yield Skipped(str(file), str(error))
    yield from chat_exports.left_unread(map(str, folder.rglob("*")))


def _read_json(path: Path, export: Export) -> Iterator[Found | Chat]:
    export.count(path.stat().st_size)
    value = chat_exports.parse_json(path.read_bytes())
    if isinstance(value, dict) and "observations" in value:
        yield from claude_mem.read_export(value)
    else:
        yield from chat_exports.chats_in(str(path), value)
