"""`export`: one zip archive, laid out like the vault's own folder, with the dialogue beside the notes on request."""

import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction
from django.db.models import Model

from memories import projects
from memories.errors import MememError, Problem
from memories.models import Memory
from memories.notes import writing
from memories.projects import facts, store
from memories.safety.redaction import clean
from memories.system.files import PRIVATE, write_atomically
from memories.vault import vault_files, writer
from mining.models import Message, Session, State
from mining.sessions import lifecycle, messages, positions, privacy

MANIFEST = "memem-export.json"
FORMAT = 1
MAX_UNPACKED_BYTES = 4_000_000_000
_BATCH = 300  # turns

# The rest of a session's fields say where it lies on this machine, and what the miner is doing with it.
_SESSION_FIELDS = (
    *("id", "modified", "project", "cwd", "title", "state", "read_to", "mined_to", "ruled_to", "agent", "automated"),
    *("branch", "edited", "pull_request", "handoff", "last_turn_at", "reader_version"),
)
_TURN_FIELDS = tuple(each.name for each in Message._meta.fields if each.name not in ("id", "session"))


@dataclass(frozen=True)
class Exported:
    path: str
    memories: int
    projects: int
    sessions: int
    problems: list[Problem]  # the files that are not in it as they are in the vault


@dataclass(frozen=True)
class Dialogue:
    session: Session
    turns: list[Message]


def export(path: Path, *, with_dialogue: bool = False) -> Exported:
    """Write the archive. Only its owner can read it, since the notes go in whole, private passages included."""
    if path.is_dir():
        path /= "memem-export.zip"
    if path.exists() and not is_export(path):
        raise MememError(f"{path} exists and is not an export of memem's, so it is not overwritten.")
    content = io.BytesIO()
    problems: list[Problem] = []
    try:
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(MANIFEST, json.dumps({"format": FORMAT}))
            notes, identities = _write_vault(archive, problems), _write_identities(archive)
            sessions = _write_dialogue(archive) if with_dialogue else 0
    except OSError as error:
        raise MememError(f"{path} was not written: {error.filename}: {error.strerror}") from None
    try:
        if path.exists():
            path.chmod(PRIVATE)  # the new file takes the mode of the one that it replaces
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise MememError(f"{path} was not written: {error.strerror}") from None
    return Exported(str(path), notes, identities, sessions, problems)


def is_export(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def check(archive: zipfile.ZipFile) -> None:
    """Raise ValueError unless all of the archive can be read."""
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB")
    if damaged := archive.testzip():
        raise ValueError(f"{damaged} in it is damaged")
    if json.loads(archive.read(MANIFEST)) != {"format": FORMAT}:
        raise ValueError("a newer memem wrote it")


def dialogue_in(archive: zipfile.ZipFile) -> Iterator[Dialogue]:
    """Yield the archive's sessions. Raises ValueError at a file that does not hold one."""
    for name in archive.namelist():
        if name.startswith("dialogue/") and name.endswith(".json"):
            try:
                stored = json.loads(archive.read(name))
                session = Session(**_values(Session, _SESSION_FIELDS, stored["session"]))
                turns = [Message(session=session, **_values(Message, _TURN_FIELDS, each)) for each in stored["turns"]]
            except (KeyError, TypeError, ValidationError):
                raise ValueError(f"{name} in it is not a session") from None
            yield Dialogue(session, turns)


def new_among(dialogues: list[Dialogue]) -> list[Dialogue]:
    """Return the sessions that are not here. One that was forgotten stays forgotten."""
    known = set(Session.objects.values_list("id", flat=True))
    known.update(id for id, position in positions.load().items() if position.status == State.FORGOTTEN)
    return [each for each in dialogues if each.session.id not in known]


@transaction.atomic
def restore(dialogue: Dialogue) -> None:
    """Store a session. What was not yet mined waits, like history, until the user asks."""
    session = dialogue.session
    session.project_id = projects.canonical(session.project_id) if session.project_id else ""
    session.state = lifecycle.first_state(positions.Position(session.state, session.mined_to), is_recent=False)
    session.save()
    for start in range(0, len(dialogue.turns), _BATCH):
        messages.add(session, dialogue.turns[start : start + _BATCH])
    privacy.clean_session(session, clean)  # an earlier version may have written the archive


def _write_vault(archive: zipfile.ZipFile, problems: list[Problem]) -> int:
    """Add the notes and playbooks, and return how many notes. A file that cannot be read does not stop the rest."""
    with writer.lock():
        pages = {
            f"playbooks/{vault_files.real_name(each.name)}" for each in vault_files.file("playbooks").glob("*.md*")
        }
        for path in sorted([*vault_files.scan(), *(page for page in pages if page.endswith(".md"))]):
            try:
                archive.writestr(path, vault_files.file(path).read_bytes())
            except OSError as error:
                problems.append(_write_as_last_seen(archive, path, error))
    return sum(map(vault_files.is_note_path, archive.namelist()))


def _write_as_last_seen(archive: zipfile.ZipFile, path: str, error: OSError) -> Problem:
    """Add what the database has of a note whose file cannot be read, and return what the user should know of that."""
    entry = vault_files.read(path)
    cause = entry.problem if entry else error.strerror
    outcome = "It is left out"
    if memory := Memory.objects.filter(path=path).first():
        archive.writestr(path, writing.render(memory.as_note()))
        outcome = "It is in the archive as last seen, without private passages or keys of your own"
    return Problem(str(vault_files.file(path)), f"{cause}. {outcome}")


def _write_identities(archive: zipfile.ZipFile) -> int:
    """Add the projects' facts that the vault may hold, and return how many projects they name."""
    record = store.current()
    public = [fact for fact in record.facts if not record.stays_here(fact)]
    for fact in public:
        archive.writestr(f"projects/{fact.id}.md", facts.render(fact))
    return len({record.directory.subjects.get(fact.id) for fact in public} - {None})


def _write_dialogue(archive: zipfile.ZipFile) -> int:
    sessions = Session.objects.exclude(state__in=lifecycle.CLOSED).order_by("modified")
    count = 0
    for session in sessions.values(*_SESSION_FIELDS):
        turns = list(Message.objects.filter(session_id=session["id"]).order_by("pk").values(*_TURN_FIELDS))
        if turns:
            count += 1
            text = json.dumps({"session": session, "turns": turns}, cls=DjangoJSONEncoder, ensure_ascii=False)
            archive.writestr(f"dialogue/{count:06}.json", text)
    return count


def _values(model: type[Model], names: tuple[str, ...], stored: dict[str, object]) -> dict[str, object]:
    fields = [each for each in model._meta.fields if each.name in names and each.name in stored]
    return {each.attname: each.to_python(stored[each.name]) for each in fields}
