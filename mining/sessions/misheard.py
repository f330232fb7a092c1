"""Correcting the turns that an older reader stored as the user's, and the notes that quote them."""

from collections.abc import Collection

from django.db import transaction

from memories.curation import review
from memories.errors import MememError
from memories.models import ProposalKind
from memories.notes.note import Status
from memories.vault import audit, writer
from mining.models import CHAT, Message, Role, Session, TurnKind
from mining.sessions import lifecycle, messages, origins
from mining.sources import authors

FIRST_SOUND_READER = 2
REASON = "It quotes another program's text as your words."


def correct_all() -> None:
    """Correct every session by the form of its stored turns, which needs no transcript."""
    for session in list(Session.objects.filter(reader_version__lt=FIRST_SOUND_READER).exclude(agent=CHAT)):
        correct_by_form(session)


def correct_by_form(session: Session) -> None:
    turns: dict[str, list[Message]] = {}
    for message in session.dialogue().filter(role=Role.USER, kind__in=[TurnKind.TEXT, TurnKind.REFUSAL]):
        turns.setdefault(message.uuid.partition("#")[0], []).append(message)
    misheard, corrected = [], []
    for name, parts in turns.items():
        text = "".join(part.text for part in parts)
        speeches = authors.speeches_in(text, only_queued=name.startswith(f"{session.id}@"))
        if speeches and speeches[0].text == text.strip():
            continue
        misheard.append(text)
        kept = speeches[0].text if speeches else ""
        for number, part in enumerate(parts):
            part.text = kept[number * messages.PART_CHARS : (number + 1) * messages.PART_CHARS]
            part.mined |= not part.text
            if speeches and speeches[0].role != Role.USER:
                part.role, part.kind, part.about = speeches[0].role, speeches[0].kind, speeches[0].about
        corrected += parts
    if misheard:
        with transaction.atomic():
            Message.objects.bulk_update(corrected, ["text", "mined", "role", "kind", "about"])
            messages.reindex([message.pk for message in corrected])
        _disown(session, misheard)


def drop_unheard(session: Session, heard: Collection[str]) -> None:
    """Drop the user's stored turns that a read of the whole transcript did not find again. `heard` has their uuids."""
    # Turns at position 1 are of a file that has been rewritten since.
    stored = session.dialogue().filter(role=Role.USER, position__gt=1, position__lte=session.read_to)
    unheard = stored.exclude(pk__in=messages.of_turns(heard))
    if texts := list(unheard.values_list("text", flat=True)):
        messages.drop(session, unheard)
        _disown(session, texts)


def _disown(session: Session, misheard: list[str]) -> None:
    """Hold the notes that quote only these texts as the user, and clear a title that was made of one."""
    title = session.title.removesuffix("…")
    if title and any(" ".join(text[:1000].split()).startswith(title) for text in misheard):
        first = session.dialogue().filter(role=Role.USER).first()
        lifecycle.update(session, title=" ".join(first.in_full.split())[:100] if first else "")
    turns = [Message(text=text) for text in misheard]
    for memory in origins.notes_from(session):
        if memory.status != Status.ACTIVE or memory.said_by not in (Role.USER, ""):
            continue
        if origins.is_quoted(memory, turns) and not origins.is_quoted(memory, session.messages.filter(role=Role.USER)):
            try:
                with writer.change(audit.MINER) as change:
                    change.update(memory, status=Status.HELD.value, reason=REASON, said_by=Role.ASSISTANT.value)
            except MememError:  # the vault is away; a proposal needs only the database
                review.propose(ProposalKind.REWOUND, [memory], REASON)
