"""Taking the pieces of an erased text out of all that may quote it: other notes' history, dialogue, logs and files."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.db import connection
from django.db.models import JSONField, Model, Q, TextField
from django_q.models import Task

from memem_site.server import retention
from memories.curation import drafts
from memories.errors import MememError
from memories.exchange import playbooks
from memories.models import Absence, Event, Memory, Proposal
from memories.notes import writing
from memories.safety.redaction import each_text
from memories.search import keywords, semantic
from memories.search.terms import CJK, terms
from memories.system import backup, state
from memories.system.files import write_atomically
from memories.vault import audit, erasures, vault_files, writer
from memories.vault.erasures import BLOT, Cut
from memories.vault.vault_files import Entry
from mining.models import Message, ModelCall, Session
from mining.sessions import messages
from recall.models import Delivery

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|[\n。！？；，]|</?private>", re.IGNORECASE)
_WORD = re.compile(rf"[^\W{CJK}]+(?:[-.@][^\W{CJK}]+)*")
_SHORTEST_PHRASE = 12  # in bytes, so four Chinese characters
_LONGEST_PHRASE = 500
_SHORTEST_WORD = 8
_SHORTEST_CODE = 4
_NOT_PROSE = {"path", "cwd", "profile", "ids", "listed", "withdrawn", "extracted", "recalled"}
_MOST_SESSIONS = 3  # a word that more sessions use is everyday talk, and gives nothing away
_NOTE_PROSE = ("title", "content", "evidence", "reason", "cues", "see_also", "quotes")


class TextFinder:
    """Finds pieces of a text in other text, in any letter case and spacing."""

    def __init__(self, pieces: Iterable[str]) -> None:
        longest_first = sorted(set(pieces), key=len, reverse=True)
        patterns = [r"\s+".join(map(re.escape, piece.split())) for piece in longest_first]
        self._pattern = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def finds(self, text: str) -> bool:
        return bool(self._pattern.search(text))

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [found.span() for found in self._pattern.finditer(text)]

    def blotted(self, value: Any) -> Any:
        """Return a text, or any JSON value, with the pieces blotted out."""
        return each_text(value, lambda text: self._pattern.sub(BLOT, text))


def blot(phrases: set[str], texts: list[str], ids: Collection[str]) -> tuple[int, dict[str, str]]:
    """Blot out the phrases, and the telling words of the texts. `ids` are the notes that they come from.

    Returns how many turns held some, and the text of each note that repeats a phrase, which is left as it is.
    """
    words = set(filter(_is_particular, _unusual_words(texts)))
    found = TextFinder(phrases | words)
    with audit.action("an erasure"), writer.change(audit.USER) as change:
        for memory in Memory.objects.exclude(reason=""):
            if found.finds(memory.reason):
                change.update(memory, reason=found.blotted(memory.reason))
        repeating = _notes_repeating(TextFinder(phrases))
        _blot_history(phrases, words, repeating)
        _blot_trash(TextFinder(phrases), found)
    keywords.purge()
    semantic.drop_unused_vectors()
    with state.lock("read"):
        _record_cuts(found)
        turns = _blot_table(Message, found)
        for model in (Session, ModelCall, Delivery):
            _blot_table(model, found)
        _erase_by_products(ids, found, [set(terms(piece)) for piece in phrases | words])
    messages.reindex(turns)
    _erase_files(found)
    return len(turns), repeating


def trash() -> list[tuple[Path, Entry, str]]:
    """Return each file in the trash, as read, with the id of the note that it was. The user's other files have none."""
    deletions = Event.objects.filter(before__has_key="file")
    ids = dict(deletions.values_list("before__file__file_hash", "memory_id"))  # for the notes that state none
    found = []
    with vault_files.writing():
        for file in vault_files.trashed_files():
            entry = vault_files.entry_of(file.name, file.read_bytes(), file.stat())
            found.append((file, entry, entry.note.id if entry.note and entry.has_id else ids.get(entry.file_hash, "")))
    return found


def text_now(memory: Memory) -> str:
    """Return all that a note says. Only its file has the private passages."""
    entry = vault_files.read(memory.path)
    return _prose_of(vars(entry.note if entry and entry.note else memory))


def _prose_of(version: dict[str, Any]) -> str:
    values = [version.get(key) or "" for key in _NOTE_PROSE]
    return "\n".join(each if isinstance(each, str) else "\n".join(each) for each in values)


def _notes_repeating(phrases: TextFinder) -> dict[str, str]:
    return {each.id: text for each in Memory.objects.iterator() if phrases.finds(text := text_now(each))}


def _blotted_version(version: dict[str, Any] | None, phrases: TextFinder, found: TextFinder) -> Any:
    """Blot a version of another note. A word that it shares by chance stays, unless it is in what memem remarked."""
    if not version:
        return version
    keys = _NOTE_PROSE if phrases.finds(_prose_of(version)) else ["reason"]
    return version | {key: found.blotted(version[key]) for key in keys if key in version}


def _blot_history(phrases: set[str], words: set[str], repeating: dict[str, str]) -> None:
    """Blot the other notes' versions and proposals. A note's history keeps what the note itself still says."""
    everywhere = TextFinder(phrases), TextFinder(phrases | words)
    finders = {}
    for id, text in repeating.items():
        gone = {each for each in phrases if not TextFinder([each]).finds(text)}
        finders[id] = TextFinder(gone), TextFinder(gone | words)
    found = everywhere[1]
    for event in list(Event.objects.all()):
        own = finders.get(event.memory_id, everywhere)
        blotted = {name: _blotted_version(getattr(event, name), *own) for name in ("before", "after")}
        blotted |= {"title": own[0].blotted(event.title), "label": found.blotted(event.label)}
        if blotted["title"] != event.title and event.before and "file" in event.before:
            blotted["before"]["file"] = event.before["file"] | {
                "path": f"{vault_files.NOTES}/{_blank_name(event.memory_id)}"
            }
        if any(getattr(event, name) != value for name, value in blotted.items()):
            Event.objects.filter(pk=event.pk).update(**blotted)
    for absence in Absence.objects.all():
        if (columns := _blotted_version(absence.columns, *everywhere)) != absence.columns:
            Absence.objects.filter(pk=absence.pk).update(columns=columns)
    for proposal in Proposal.objects.all():
        if everywhere[0].finds(proposal.reason):
            Proposal.objects.filter(pk=proposal.pk).update(reason=found.blotted(proposal.reason))


def _blot_trash(phrases: TextFinder, found: TextFinder) -> None:
    """Blot the deleted notes, so that undo still finds them, and the playbooks that a rename left in the trash."""
    for file, entry, id in trash():
        page = entry.data.decode("utf-8", "replace")
        with vault_files.writing():
            if id and entry.note and phrases.finds(_prose_of(vars(entry.note))):
                after = replace(entry.note, **_blotted_version(vars(entry.note), phrases, found))
                data = writing.edit(entry.data, entry.note, after)
                write_atomically(file, data)
                if phrases.finds(entry.note.title):  # a file's name is its title
                    file.rename(file.with_name(_blank_name(id)))
                for event in Event.objects.filter(before__file__file_hash=entry.file_hash):
                    assert event.before
                    event.before["file"]["file_hash"] = vault_files.hash_of(data)
                    event.save()
            elif playbooks.BEGIN in page and phrases.finds(page):
                write_atomically(file, phrases.blotted(page).encode())


def _blank_name(id: str) -> str:
    return f"note-{erasures.digest(id)}.md"


def _record_cuts(found: TextFinder) -> None:
    """Record what is about to be blotted in the dialogue, since the transcripts still hold it."""
    with erasures.FILE.editing() as record:
        for uuid, text, *rest in Message.objects.values_list("uuid", "text", "about", "files", "ran").iterator():
            if (spans := found.spans(text)) or found.blotted(rest) != rest:
                record.turns.setdefault(uuid, []).append(Cut(length=len(text), spans=spans))
        for id, title, edited in Session.objects.values_list("id", "title", "edited"):
            record.session_texts.update(erasures.digest(id, each) for each in [title, *edited] if found.finds(each))


def phrases_of(texts: Iterable[str]) -> set[str]:
    """Return their sentences, except those short enough to occur anywhere by chance."""
    sentences = [each.strip(" \t#*->.…") for text in texts for each in _SENTENCE_END.split(text)]
    pieces = [each[at : at + _LONGEST_PHRASE] for each in sentences for at in range(0, len(each), _LONGEST_PHRASE)]
    return {piece for piece in pieces if len(piece.strip().encode()) >= _SHORTEST_PHRASE}


def _unusual_words(texts: Iterable[str]) -> set[str]:
    """Return what could give the text away when it is retold: long words, numbers and codes."""
    words = {word.lower() for text in texts for word in _WORD.findall(text)}
    return {word for word in words if len(word) >= (_SHORTEST_WORD if word.isalpha() else _SHORTEST_CODE)}


def _is_particular(word: str) -> bool:
    """Return whether a word belongs to the erased text, and not to the user's other notes or their usual talk."""
    if Memory.objects.filter(
        Q(content__icontains=word) | Q(title__icontains=word) | Q(project__name__iexact=word)
    ).exists():
        return False
    sessions = Message.objects.filter(text__icontains=word).values("session").distinct()
    return len(sessions[: _MOST_SESSIONS + 1]) <= _MOST_SESSIONS


def _blot_table(model: type[Model], found: TextFinder) -> list[Any]:
    """Blot the text out of a table's prose. Returns the keys of the rows that held some."""
    table = model._default_manager
    prose = [field.name for field in model._meta.fields if isinstance(field, TextField | JSONField)]
    changes = {}
    for values in table.values("pk", *set(prose) - _NOT_PROSE).iterator():
        key = values.pop("pk")
        blotted = {name: found.blotted(value) for name, value in values.items()}
        if blotted != values:
            changes[key] = {name: value for name, value in blotted.items() if value != values[name]}
    for key, blotted in changes.items():
        table.filter(pk=key).update(**blotted)
    return list(changes)


def _erase_by_products(ids: Collection[str], found: TextFinder, piece_terms: list[set[str]]) -> None:
    for id in ids:
        named = Q(ids__icontains=f'"{id}"') | Q(listed__icontains=f'"{id}"') | Q(withdrawn__icontains=f'"{id}"')
        Delivery.objects.filter(named).update(text="", cause="")  # a briefing retells it
    dropped: set[str] = set()
    for key, extracted, recalled in list(Session.objects.values_list("pk", "extracted", "recalled")):
        if found.blotted(extracted) != extracted:
            Session.objects.filter(pk=key).update(extracted=None)
        # Each of these is the terms of one statement that memem showed the agent.
        kept = [told for told in recalled if not any(piece and piece <= set(told.split()) for piece in piece_terms)]
        if kept != recalled:
            dropped.update(erasures.digest(key, told) for told in recalled if told not in kept)
            Session.objects.filter(pk=key).update(recalled=kept)
    with erasures.FILE.editing() as record:
        record.session_texts |= dropped
    Task.objects.all().delete()  # finished tasks, whose results are pickled


def _erase_files(found: TextFinder) -> None:
    """Take the text out of the logs, the drafts, the backups and the database's journal."""
    folder = state.path("")
    for log in (*folder.glob("*.log*"), *folder.glob("events.jsonl*")):
        text = log.read_text("utf-8", "replace")
        if found.finds(text):
            write_atomically(log, found.blotted(text).encode())
    for file in folder.glob("memem.db.damaged*"):
        file.unlink(missing_ok=True)
    for draft in state.path(drafts.FOLDER).glob("*"):
        if found.finds(draft.read_text("utf-8", "replace")):
            draft.unlink(missing_ok=True)
    retention.remove_temporary_files()
    with state.lock("backup"):
        if backup.file().exists():
            backup.file().unlink()  # first, so that the text is gone even if no new one can be made
            backup.make()
    with connection.cursor() as cursor:
        is_busy = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    if is_busy:
        raise MememError("The text is erased but for the database's journal, which is in use; `memem stop` clears it.")
