"""Correcting what earlier versions stored: other programs' text as the user's, and two folders as one project."""

from collections.abc import Collection
from pathlib import Path

from memories import projects
from memories.curation import review
from memories.errors import MememError
from memories.models import Project, ProposalKind
from memories.notes.note import Status, folded
from memories.projects import scope
from memories.vault import audit, writer
from mining.models import CHAT, Message, Role, Session, TurnKind
from mining.sessions import lifecycle, messages, origins
from mining.sources.turns import JSON_OBJECT, split_prompt

FIRST_SOUND_READER = 2
REASON = "It quotes another program's text as your words."


def correct_authors() -> None:
    """Correct every older session's turns by their form, which needs no transcript."""
    corrected: list[int] = []
    for session in list(Session.objects.filter(reader_version__lt=FIRST_SOUND_READER).exclude(agent=CHAT)):
        prompts = session.dialogue().filter(role=Role.USER, kind__in=[TurnKind.TEXT, TurnKind.REFUSAL])
        misheard = []
        for prompt in prompts.exclude(uuid__contains="#"):
            parts = list(messages.of_turns([prompt.uuid]).order_by("pk"))
            if old_text := _correct(parts):
                misheard.append(old_text)
                corrected += [part.pk for part in parts]
        _disown(session, misheard)
    if corrected:
        messages.reindex(corrected)


def _correct(parts: list[Message]) -> str:
    """Leave of a stored prompt what was typed, or make a report of it. Returns its old text if that was wrong."""
    text = "".join(part.text for part in parts).strip()
    was_only_queued = parts[0].uuid.startswith(f"{parts[0].session_id}@")
    kept, reports = split_prompt("" if was_only_queued and JSON_OBJECT.match(text) else text)
    if kept == text:
        return ""
    if reports and not kept:
        kept = reports[0].text
        for part in parts:
            part.role, part.kind, part.about = reports[0].role, reports[0].kind, reports[0].about
    for part in parts:
        part.text, kept = kept[: messages.PART_CHARS], kept[messages.PART_CHARS :]
        part.mined |= not part.text
    Message.objects.bulk_update(parts, ["text", "mined", "role", "kind", "about"])
    return text


def drop_unheard(session: Session, heard: Collection[str]) -> bool:
    """Drop the user's stored turns whose uuids a whole read did not hear again. Returns whether there were any."""
    # Turns at position 1 are of a file that has been rewritten since.
    stored = session.dialogue().filter(role=Role.USER, position__gt=1, position__lte=session.read_to)
    unheard = stored.exclude(pk__in=messages.of_turns(heard))
    texts = list(unheard.values_list("text", flat=True))
    messages.drop(session, unheard)
    _disown(session, texts)
    return bool(texts)


def _disown(session: Session, misheard: list[str]) -> None:
    """Hold the notes that quote only these texts as the user, and renew a title that was made of one."""
    if not misheard:
        return
    if any(" ".join(text[:1000].split()).startswith(session.title.removesuffix("…")) for text in misheard):
        lifecycle.update(session, title=messages.first_words(session))
    turns, typed = [Message(text=text) for text in misheard], session.messages.filter(role=Role.USER)
    for memory in origins.notes_resting_on(session, turns, typed):
        if memory.status == Status.ACTIVE and memory.said_by in (Role.USER, ""):
            try:
                with writer.change(audit.MINER) as change:
                    change.update(memory, status=Status.HELD.value, reason=REASON, said_by=Role.ASSISTANT.value)
            except MememError:  # the vault is away; a proposal needs only the database
                review.propose(ProposalKind.REWOUND, [memory], REASON)


def separate_namesakes() -> None:
    """Part the folders outside git that have one name. The first keeps it, and each other gets its own project."""
    groups: dict[tuple[str, str], list[Session]] = {}
    for session in Session.objects.exclude(project="").exclude(cwd="").order_by("modified"):
        groups.setdefault((projects.canonical(session.project_id), folded(Path(session.cwd).name)), []).append(session)
    for (shared, _), sessions in groups.items():
        if len({each.cwd for each in sessions}) > 1:
            with audit.action(f"the parting of the folders named {shared}"):
                for session in sessions:
                    _move_out(session, shared)


def _move_out(session: Session, shared: str) -> None:
    own = scope.as_it_was(session.id, session.cwd)
    if own.in_repository or own.project == shared:
        return
    Project.objects.register([own.project])
    if projects.is_project_excluded(shared):
        projects.set_excluded(own.project, True)
    with writer.change(audit.MINER) as change:
        for memory in origins.notes_from(session):
            if memory.project_id == shared:
                change.update(memory, project=own.project)
    Session.objects.filter(id=session.id).update(project=own.project)
