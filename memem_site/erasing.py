"""`delete --erase`: taking a note's text out of every file of memem's. There is no undo."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.db.models import JSONField, Model, Q, TextField
from django_q.models import Task

from memem_site.daemon import retention
from memories.curation import drafts, erasing, traces
from memories.curation.traces import Traces
from memories.errors import MememError
from memories.models import Memory
from memories.search.terms import terms
from memories.system import backup, state
from memories.system.files import write_atomically
from mining.conversations import dialogue_index
from mining.jobs import worker
from mining.models import Message, ModelCall, Session
from recall.models import Delivery

_NOT_PROSE = {"path", "cwd", "profile", "ids", "listed", "withdrawn", "extracted", "recalled"}
_MOST_SESSIONS = 3  # a word that more sessions use is everyday talk, and gives nothing away


@dataclass(frozen=True)
class Erased:
    ids: list[str]
    turns: int  # of the stored dialogue, in which something was blotted out
    still_in: list[str]  # the ids of other memories that hold some of the text


def erase(ids: Collection[str]) -> Erased:
    worker.read_what_is_new(wait=True)  # or a transcript not yet read would bring the text in afterwards
    texts = erasing.erase(ids)
    phrases = traces.phrases(texts.said)
    words = [word for word in traces.unusual_words([*texts.said, *texts.labels]) if _is_particular(word)]
    found = Traces([*phrases, *words])
    turns = _blot_table(Message, found)
    for model in (Session, ModelCall, Delivery):
        _blot_table(model, found)
    _erase_by_products(ids, found, [set(terms(piece)) for piece in (*phrases, *words)])
    dialogue_index.refresh(turns)
    _erase_files(found)
    return Erased(list(ids), len(turns), [each.id for each in erasing.still_saying(Traces(phrases))])


def _is_particular(word: str) -> bool:
    """Whether it belongs to the erased text, and not to the user's other notes or their usual talk."""
    if Memory.objects.filter(
        Q(content__icontains=word) | Q(title__icontains=word) | Q(project__name__iexact=word)
    ).exists():
        return False
    sessions = Message.objects.filter(text__icontains=word).values("session").distinct()
    return len(sessions[: _MOST_SESSIONS + 1]) <= _MOST_SESSIONS


def _blot_table(model: type[Model], found: Traces) -> list[Any]:
    """Returns the keys of the rows that held something."""
    rows = model._default_manager
    prose = [field.name for field in model._meta.fields if isinstance(field, TextField | JSONField)]
    changes = {}
    for values in rows.values("pk", *set(prose) - _NOT_PROSE).iterator():
        key = values.pop("pk")
        blotted = {name: found.blotted(value) for name, value in values.items()}
        if blotted != values:
            changes[key] = {name: value for name, value in blotted.items() if value != values[name]}
    for key, blotted in changes.items():
        rows.filter(pk=key).update(**blotted)
    return list(changes)


def _erase_by_products(ids: Collection[str], found: Traces, piece_terms: list[set[str]]) -> None:
    for id in ids:
        named = Q(ids__icontains=f'"{id}"') | Q(listed__icontains=f'"{id}"') | Q(withdrawn__icontains=f'"{id}"')
        Delivery.objects.filter(named).update(text="", cause="")  # a briefing retells it
    for key, extracted, recalled in list(Session.objects.values_list("pk", "extracted", "recalled")):
        if found.blotted(extracted) != extracted:
            Session.objects.filter(pk=key).update(extracted=None)
        # Each of these is the terms of one statement that memem showed the agent.
        kept = [told for told in recalled if not any(piece and piece <= set(told.split()) for piece in piece_terms)]
        if kept != recalled:
            Session.objects.filter(pk=key).update(recalled=kept)
    Task.objects.all().delete()  # finished tasks, whose results are pickled


def _erase_files(found: Traces) -> None:
    folder = state.path("")
    for log in (*folder.glob("*.log*"), *folder.glob("events.jsonl*")):
        text = log.read_text("utf-8", "replace")
        if found.are_in(text):
            write_atomically(log, found.blotted(text).encode())
    for file in (*folder.glob("memem.db.damaged*"), *drafts.holding(found)):
        file.unlink(missing_ok=True)
    retention.remove_temporary_files()
    with state.lock("backup"):
        if backup.file().exists():
            backup.file().unlink()  # first, so that the text is gone even if no new one can be made
            backup.make()
    with connection.cursor() as cursor:
        is_busy = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    if is_busy:
        raise MememError("The text is erased but for the database's journal, which is in use; `memem stop` clears it.")
