"""Erasing, in every app: a note's text (`delete --erase`), or conversations (`forget`). There is no undo."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from django.db import connection
from django.db.models import JSONField, Model, Q, TextField
from django_q.models import Task

from memem_site.server import retention
from memories import projects, queries
from memories.curation import drafts
from memories.errors import MememError, NotFoundError
from memories.exchange import playbooks
from memories.models import Absence, Event, Match, Memory, NoteFile, Proposal, Repeat, Usage
from memories.search import keywords, semantic
from memories.search.terms import CJK, terms
from memories.system import backup, state
from memories.system.files import write_atomically
from memories.vault import audit, rescan, rows, vault_files, writer
from mining import worker
from mining.models import Message, ModelCall, Session
from mining.sessions import ingest, messages
from recall.models import Delivery

BLOT = "[erased]"

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|[\n。！？；，]|</?private>", re.IGNORECASE)
_WORD = re.compile(rf"[^\W{CJK}]+(?:[-.@][^\W{CJK}]+)*")
_SHORTEST_PHRASE = 12  # in bytes, so four Chinese characters
_LONGEST_PHRASE = 500
_SHORTEST_WORD = 8
_SHORTEST_CODE = 4
_NOT_PROSE = {"path", "cwd", "profile", "ids", "listed", "withdrawn", "extracted", "recalled"}
_MOST_SESSIONS = 3  # a word that more sessions use is everyday talk, and gives nothing away


@dataclass(frozen=True)
class Erased:
    ids: list[str]
    turns: int  # of the stored dialogue, in which something was blotted out
    still_in: list[str]  # the ids of other memories that hold some of the text


class TextFinder:
    """Finds pieces of a text in other text, in any letter case and spacing."""

    def __init__(self, pieces: Iterable[str]) -> None:
        longest_first = sorted(set(pieces), key=len, reverse=True)
        patterns = [r"\s+".join(map(re.escape, piece.split())) for piece in longest_first]
        self._pattern = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def finds(self, text: str) -> bool:
        return bool(self._pattern.search(text))

    def blotted(self, value: Any) -> Any:
        """Return a text, or any JSON value, with the pieces blotted out."""
        if isinstance(value, list):
            return [self.blotted(item) for item in value]
        if isinstance(value, dict):
            return {key: self.blotted(item) for key, item in value.items()}
        return self._pattern.sub(BLOT, value) if isinstance(value, str) else value


def find_memory(id: str) -> tuple[str, str]:
    """Return the whole id and the title of a memory, even one that only the history still knows."""
    try:
        memory = queries.get_memory(id)
    except NotFoundError:
        known = dict(Event.objects.filter(memory_id__startswith=id).values_list("memory_id", "title"))
        if len(id) < 8 or not known:
            raise
        if len(known) > 1:
            raise MememError(f"More than one memory starts with {id}; give the whole id") from None
        return known.popitem()
    return memory.id, memory.title


def erase(ids: Collection[str]) -> Erased:
    """Take the text of these memories out of the vault, the database, the stored dialogue and the logs."""
    worker.read_what_is_new(wait=True)  # or a transcript not yet read would bring the text in afterwards
    said, labels = _erase_notes(ids)
    phrases = _phrases_of(said)
    words = list(filter(_is_particular, _unusual_words([*said, *labels])))
    found = TextFinder([*phrases, *words])
    turns = _blot_table(Message, found)
    for model in (Session, ModelCall, Delivery):
        _blot_table(model, found)
    _erase_by_products(ids, found, [set(terms(piece)) for piece in (*phrases, *words)])
    messages.reindex(turns)
    _erase_files(found)
    return Erased(list(ids), len(turns), [each.id for each in _memories_quoting(TextFinder(phrases))])


def forget_sessions(sessions: Sequence[Session]) -> int:
    """Erase sessions' dialogue, its index, and their prompts in the recall log. Returns how many sessions."""
    for session in sessions:
        if session.unread:  # or the turns that it shares with a fork are not known
            ingest.read_session(session)
    Delivery.objects.filter(session__in=[session.id for session in sessions]).delete()
    return messages.forget(sessions)


def forget_project(name: str) -> int:
    """Forget a project's sessions, and what other sessions said while in it. Returns how many sessions."""
    project = projects.canonical(name)
    sessions = list(Session.objects.filter(project__in=messages.names_of(project)))
    visitors = messages.forget_visits_to(project)
    if not sessions and not visitors:
        raise NotFoundError(f"No session belongs to the project {name!r}")
    Delivery.objects.filter(project=project).delete()
    return forget_sessions(sessions) + visitors


def find_session(id: str) -> Session:
    """Return a session by its id, or by the first eight characters of it."""
    found = list(Session.objects.filter(id=id))
    if not found and len(id) >= 8:
        found = list(Session.objects.filter(id__startswith=id)[:5])
    if len(found) > 1:
        ids = ", ".join(each.id for each in found)
        raise MememError(f"More than one session starts with {id}; give the whole id: {ids}")
    if not found:
        raise NotFoundError(f"No session has the id {id!r}")
    return found[0]


def _erase_notes(ids: Collection[str]) -> tuple[list[str], list[str]]:
    """Remove the notes' files, copies, rows and versions, and return their texts. Tombstones hold none, and stay."""
    with audit.action("an erasure") as changes, writer.change(audit.USER) as change:
        memories = [writer.refreshed(each) for each in Memory.objects.filter(id__in=ids)]
        said, labels = _texts_of(ids, memories)
        phrases = TextFinder(_phrases_of(said))
        for memory in memories:
            _remove_note(change, memory)
        _erase_from_trash(ids, phrases)
        playbooks.forget_statements(ids)
        _erase_records(ids, phrases)
        change.record(audit.ERASE, f"{len(ids):,} erased", None, None)
        changes.retracted = True
    keywords.purge()
    semantic.drop_unused_vectors()
    return said, labels


def _memories_quoting(phrases: TextFinder) -> list[Memory]:
    """Return the other notes that hold a sentence of the text, as a merge does. They are only reported."""
    texts = Memory.objects.only("id", "title", "content", "evidence", "reason").iterator()
    return [each for each in texts if phrases.finds(f"{each.title}\n{each.content}\n{each.evidence}\n{each.reason}")]


def _texts_of(ids: Collection[str], memories: list[Memory]) -> tuple[list[str], list[str]]:
    """Return all that these notes ever said, and apart from that their cues and triggers, which others may share."""
    versions = [vars(writer.current(each).note) for each in memories]  # only the file has the private passages
    for before, after in Event.objects.filter(memory_id__in=ids).values_list("before", "after"):
        versions += filter(None, [before, after])
    said = [PurePosixPath(each.path).stem for each in memories]
    labels = []
    for version in versions:
        said += [version["title"], version["content"], version["evidence"]]
        labels += [*version.get("cues", []), *version.get("errors", []), *version.get("commands", [])]
    return said, labels


def _remove_note(change: writer.Change, memory: Memory) -> None:
    change.unlink_conflicts(memory)
    link = f"[[{PurePosixPath(memory.path).stem}]]"  # a file's name is its title
    for other in Memory.objects.exclude(see_also=[]):
        if link in other.see_also:
            change.update(other, see_also=[each for each in other.see_also if each != link])
    copies = list(NoteFile.objects.filter(copy_of=memory.id).values_list("path", flat=True))
    with vault_files.writing():
        for path in (*copies, memory.path):
            vault_files.file(path).unlink(missing_ok=True)
    rows.drop([memory.path], change.author)
    rescan.refresh(copies)


def _erase_from_trash(ids: Collection[str], phrases: TextFinder) -> None:
    """Remove the notes' trashed files, and blot their text out of the playbooks that a rename left there."""
    deletions = Event.objects.filter(memory_id__in=ids, before__has_key="file")
    hashes = set(deletions.values_list("before__file__file_hash", flat=True))  # for the notes that state no id
    with vault_files.writing():
        for file in vault_files.trashed_files():
            entry = vault_files.entry_of(file.name, file.read_bytes(), file.stat())
            page = file.read_text("utf-8", "replace")
            if entry.file_hash in hashes or (entry.note and entry.note.id in ids):
                file.unlink()
            elif playbooks.BEGIN in page and phrases.finds(page):
                write_atomically(file, phrases.blotted(page).encode())


def _erase_records(ids: Collection[str], phrases: TextFinder) -> None:
    """Delete the history, counts and proposals of these memories."""
    for model in (Event, Absence, Usage, Match, Repeat):
        model.objects.filter(memory_id__in=ids).delete()
    for proposal in Proposal.objects.all():
        if set(proposal.memory_ids) & set(ids):
            proposal.delete()
    # Another note's history may quote the text, unless that note itself still does.
    others = Event.objects.exclude(memory_id__in=[each.id for each in _memories_quoting(phrases)])
    for values in list(others.values("pk", "title", "label", "before", "after")):
        if (blotted := phrases.blotted(values)) != values:
            Event.objects.filter(pk=blotted.pop("pk")).update(**blotted)
    audit.erase_from_log(ids)


def _phrases_of(texts: Iterable[str]) -> set[str]:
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
    for key, extracted, recalled in list(Session.objects.values_list("pk", "extracted", "recalled")):
        if found.blotted(extracted) != extracted:
            Session.objects.filter(pk=key).update(extracted=None)
        # Each of these is the terms of one statement that memem showed the agent.
        kept = [told for told in recalled if not any(piece and piece <= set(told.split()) for piece in piece_terms)]
        if kept != recalled:
            Session.objects.filter(pk=key).update(recalled=kept)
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
