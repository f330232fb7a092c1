"""`export`: one zip archive, laid out like the vault's own folder, with the dialogue beside the notes on request."""

import fnmatch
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
from memories.exchange import playbooks
from memories.exchange.imports import OtherVault, read_vault
from memories.models import Memory, Project
from memories.notes import writing
from memories.projects import facts, store
from memories.safety.redaction import clean
from memories.system.files import PRIVATE, write_atomically
from memories.vault import vault_files, writer
from mining.llm.asker import THE_USER, Asker
from mining.models import Message, Session, State
from mining.sessions import lifecycle, messages, positions, privacy

MANIFEST = "memem-export.json"
FORMAT = 1
MAX_UNPACKED_BYTES = 4_000_000_000
_BATCH = 300  # turns
_ONLY_ONE_ROUTE = "Projects on other routes are left out. For all of them, the user runs this in their own terminal"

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

    def is_new(self, position: positions.Position | None) -> bool:
        """Return whether the session is not here. One that was forgotten stays forgotten."""
        was_forgotten = position and position.status == State.FORGOTTEN
        return not was_forgotten and not Session.objects.filter(id=self.session.id).exists()

    @transaction.atomic
    def restore(self) -> None:
        """Store the session. What was not yet mined waits, like history, until the user asks."""
        session = self.session
        session.project_id = projects.canonical(session.project_id) if session.project_id else ""
        session.state = lifecycle.first_state(positions.Position(session.state, session.mined_to), is_recent=False)
        session.save()
        for start in range(0, len(self.turns), _BATCH):
            messages.add(session, self.turns[start : start + _BATCH])
        privacy.clean_session(session, clean)  # an earlier version may have written the archive


def export(path: Path, *, with_dialogue: bool = False, asker: Asker = THE_USER) -> Exported:
    """Write the archive. Only its owner can read it, since the notes go in whole, private passages included.

    For an agent it holds only the projects of which the agent may see every note.
    """
    if path.is_dir():
        path /= "memem-export.zip"
    if path.exists() and not is_export(path):
        raise MememError(f"{path} exists and is not an export of memem's, so it is not overwritten.")
    # A blank note stands for each project, since one without notes still has a name, a remote and a playbook.
    blanks = [Memory(project=project) for project in Project.objects.exclude(name="")]
    closed = {each.project_id for each in [*blanks, *Memory.objects.all()] if not asker.may_see(each)}
    content = io.BytesIO()
    problems = [Problem(str(path), _ONLY_ONE_ROUTE)] if closed else []
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, json.dumps({"format": FORMAT}))
        problems += _write_vault(archive, closed)
        notes = sum(map(vault_files.is_note_path, archive.namelist()))
        identities = _write_identities(archive, closed)
        sessions = _write_dialogue(archive, asker) if with_dialogue else 0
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


def read(path: Path) -> Iterator[OtherVault | Dialogue]:
    """Yield what an export holds. Raises ValueError if any of it cannot be read."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB")
        if json.loads(archive.read(MANIFEST)) != {"format": FORMAT}:
            raise ValueError("a newer memem wrote it")
        yield read_vault(zipfile.Path(archive))
        for name in fnmatch.filter(archive.namelist(), "dialogue/*.json"):
            try:
                stored = json.loads(archive.read(name))
                session = Session(**_values(Session, _SESSION_FIELDS, stored["session"]))
                turns = [Message(session=session, **_values(Message, _TURN_FIELDS, each)) for each in stored["turns"]]
            except (KeyError, TypeError, ValidationError):
                raise ValueError(f"{name} in it is not a session") from None
            yield Dialogue(session, turns)


def _write_vault(archive: zipfile.ZipFile, closed: set[str]) -> Iterator[Problem]:
    """Add the notes and playbooks, except those of the `closed` projects. An unreadable file does not stop the rest."""
    with writer.lock():
        paths = set(vault_files.scan())
        for page in vault_files.file("playbooks").glob("*.md*"):
            paths.add(f"playbooks/{vault_files.real_name(page.name)}")
        if closed:  # then a file that gave no memory is left out too, as nothing tells whose it is
            shown = dict(Memory.objects.exclude(project__in=closed).values_list("path", "project"))
            paths &= {*shown, *(f"playbooks/{playbooks.file_for(name).name}" for name in set(shown.values()))}
        for path in sorted(paths):
            try:
                archive.writestr(path, vault_files.file(path).read_bytes())
            except OSError as error:
                entry = vault_files.read(path)
                outcome = "It is left out"
                if memory := Memory.objects.filter(path=path).first():
                    archive.writestr(path, writing.render(memory.as_note()))
                    outcome = "It is in the archive as last seen, without private passages or keys of your own"
                yield Problem(str(vault_files.file(path)), f"{entry.problem if entry else error.strerror}. {outcome}")


def _write_identities(archive: zipfile.ZipFile, closed: set[str]) -> int:
    """Add the projects' facts that the vault may hold, and return how many projects they name."""
    record = store.current()
    named = set()
    for fact in record.facts:
        subject = record.directory.subjects.get(fact.id)
        if not record.stays_here(fact) and subject not in closed:
            archive.writestr(f"projects/{fact.id}.md", facts.render(fact))
            named.add(subject)
    return len(named - {None})


def _write_dialogue(archive: zipfile.ZipFile, asker: Asker) -> int:
    count = 0
    for session in Session.objects.exclude(state__in=lifecycle.CLOSED).order_by("modified").values(*_SESSION_FIELDS):
        turns = list(Message.objects.filter(session_id=session["id"]).order_by("pk").values(*_TURN_FIELDS))
        if turns and asker.may_read(session["project"], session["id"]):
            count += 1
            text = json.dumps({"session": session, "turns": turns}, cls=DjangoJSONEncoder, ensure_ascii=False)
            archive.writestr(f"dialogue/{count:06}.json", text)
    return count


def _values(model: type[Model], names: tuple[str, ...], stored: dict[str, object]) -> dict[str, object]:
    fields = [each for each in model._meta.fields if each.name in stored.keys() & names]
    return {each.attname: each.to_python(stored[each.name]) for each in fields}
