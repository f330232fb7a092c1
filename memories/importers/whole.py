"""memem's own vault, or an export of one. Its notes come as the files that they are, so nothing of them is lost."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from importlib.resources.abc import Traversable
from pathlib import Path

from memories import projects
from memories.errors import UnreadableNoteError
from memories.generated import pages, playbooks
from memories.importers.items import Progress, Report, Skipped
from memories.models import Memory
from memories.note import Note, Status, fingerprint
from memories.notefile import reading
from memories.projects import facts
from memories.projects import store as project_store
from memories.storage import audit, rescan, screening, tombstones, vault, writer
from memories.system.files import decode


@dataclass
class Contents:
    notes: dict[str, tuple[Note, bytes]] = field(default_factory=dict)  # by path
    identities: list[facts.Fact] = field(default_factory=list)
    playbooks: dict[str, str] = field(default_factory=dict)  # by the file's name
    skipped: list[Skipped] = field(default_factory=list)


def vault_at(folder: Path) -> Path | None:
    """The memem/ folder of another vault that this program wrote, given the vault, that folder or its notes."""
    candidates = [folder / "memem", folder, *([folder.parent] if folder.name == vault.NOTES else [])]
    for each in candidates:
        if _is_ours(each) and each.resolve() != vault.root().resolve():
            return each
    return None


def _is_ours(folder: Path) -> bool:
    """The original memem's vaults have the same layout, but other pages."""
    for page in folder.glob("playbooks/*.md"):
        with suppress(OSError, ValueError):
            if playbooks.BEGIN in decode(page.read_bytes()):
                return True
    return False


def read(folder: Traversable) -> Contents:
    contents = Contents()
    for path, file in _files(folder):
        try:
            _take(contents, path, file)
        except (UnreadableNoteError, ValueError) as error:
            contents.skipped.append(Skipped(str(file), str(error).partition("\n")[0]))
    return contents


def store(contents: Contents, report: Report, *, dry_run: bool, progress: Progress) -> None:
    report.skipped += contents.skipped
    if not dry_run:
        with project_store.editing() as record:
            known = {fact.id for fact in record.facts}
            record.learn([fact for fact in contents.identities if fact.id not in known])
        rescan.follow_aliases()
    new = {path: each for path, each in contents.notes.items() if not _is_known(each[0])}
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


def _files(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    """Names that start with a dot are left out, and with them any `..` in an archive."""
    for each in sorted(folder.iterdir(), key=lambda each: (len(each.name), each.name)):
        if vault.is_ignored(each.name):
            continue
        if each.is_dir():
            yield from _files(each, f"{prefix}{each.name}/")
        elif each.name.lower().endswith(".md"):
            yield prefix + each.name, each


def _take(contents: Contents, path: str, file: Traversable) -> None:
    with file.open("rb") as opened:
        data = opened.read(reading.MAX_NOTE_BYTES + 1)
    if vault.is_note_path(path):
        note = reading.parse(data, path=path, modified=date.today()).note  # noqa: DTZ011
        if note.content:
            contents.notes[path] = (note, data)
    elif path.startswith("projects/"):
        contents.identities.append(facts.parse(data))
    elif path.startswith("playbooks/"):
        contents.playbooks[file.name] = decode(data)


def _is_known(note: Note) -> bool:
    """By its id, by its text if it is active, or as something that the user deleted here."""
    text, project = fingerprint(screening.cleaned(note).content), projects.canonical(note.project)
    if Memory.objects.filter(id=note.id).exists() or tombstones.contains(text, project):
        return True
    return note.status == Status.ACTIVE and Memory.objects.active().filter(fingerprint=text, project=project).exists()


def _take_playbooks(contents: Contents) -> None:
    for name in {note.project for note, _ in contents.notes.values()}:
        if page := contents.playbooks.get(playbooks.file_for(name).name):
            pages.take_in(projects.canonical(name), page)
