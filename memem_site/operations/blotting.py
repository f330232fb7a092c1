"""Taking an erased text out of all that may quote it: other notes' history, the dialogue, logs and files."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from django.db import connection, transaction
from django.db.models import Q
from django_q.models import Task

from memem_site.server import retention
from memories.curation import drafts
from memories.errors import MememError
from memories.exchange import playbooks
from memories.models import Absence, Event, Memory, Proposal
from memories.notes import writing
from memories.notes.note import Note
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
from mining.sessions.privacy import clean_rows
from recall.models import Delivery

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|[\n。！？；，]|</?private>", re.IGNORECASE)
_PIECE = re.compile(r"[^\s#*>.…-].{0,499}")  # of a sentence
_WORD = re.compile(rf"[^\W{CJK}]+(?:[-.@][^\W{CJK}]+)*")
_SHORTEST_PHRASE = 12  # in bytes, so four Chinese characters
_SHORTEST_WORD = 8
_SHORTEST_CODE = 4
_MOST_SESSIONS = 3  # a word that more sessions use is everyday talk, and gives nothing away
_NOTE_PROSE = ("title", "content", "evidence", "reason", "cues", "see_also")
_TURN_PROSE = ("text", "about", "files", "ran", "folder")
_SESSION_PROSE = ("title", "error", "problem", "edited", "pull_request", "handoff")


class ErasedText:
    """Finds an erased text's phrases and telling words in other text, in any letter case and spacing."""

    def __init__(self, phrases: set[str], words: set[str]) -> None:
        self.phrases, self.words = phrases, words
        self._phrases, self.pieces = _pattern(phrases), _pattern(phrases | words)

    def is_quoted_in(self, text: str) -> bool:
        """Return whether the text has a whole phrase. A word may be shared by chance."""
        return bool(self._phrases.search(text))

    def without_phrases(self, text: str) -> str:
        return self._phrases.sub(BLOT, text)

    def blotted(self, text: str) -> str:
        return self.pieces.sub(BLOT, text)

    def blotted_version(self, version: dict[str, Any]) -> dict[str, Any]:
        """Blot a version of another note. If it quotes no phrase, only what memem remarked about it can tell."""
        keys = _NOTE_PROSE if self.is_quoted_in(_prose_of(version)) else ["reason"]
        return version | {key: each_text(version[key], self.blotted) for key in version.keys() & keys}


def _pattern(pieces: set[str]) -> re.Pattern[str]:
    patterns = [r"\s+".join(map(re.escape, piece.split())) for piece in sorted(pieces, key=len, reverse=True)]
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def texts_of(versions: list[dict[str, Any]], *keys: str) -> list[str]:
    """Return the texts that these versions of notes have under these keys."""
    texts: list[str] = []
    for version, key in product(versions, keys):
        value = version.get(key, [])
        texts += [value] if isinstance(value, str) else value
    return texts


def _prose_of(version: dict[str, Any]) -> str:
    return "\n".join(texts_of([version], *_NOTE_PROSE))


def phrases_of(texts: Iterable[str]) -> set[str]:
    """Return their sentences, except those short enough to occur anywhere by chance."""
    pieces = _PIECE.findall("\n".join(_SENTENCE_END.split("\n".join(texts))))
    return {phrase for piece in pieces if len((phrase := piece.rstrip(" \t#*->.…")).encode()) >= _SHORTEST_PHRASE}


def telling_words(texts: Iterable[str]) -> set[str]:
    """Return what could give the texts away in a retelling: long words, numbers and codes that nothing else uses."""
    words = set()
    for word in set(_WORD.findall("\n".join(texts).lower())):
        notes = Q(content__icontains=word) | Q(title__icontains=word) | Q(project__name__iexact=word)
        if len(word) < (_SHORTEST_WORD if word.isalpha() else _SHORTEST_CODE) or Memory.objects.filter(notes).exists():
            continue
        sessions = Message.objects.filter(text__icontains=word).values("session").distinct()
        if len(sessions[: _MOST_SESSIONS + 1]) <= _MOST_SESSIONS:
            words.add(word)
    return words


def blot_everywhere(erased: ErasedText, ids: Collection[str]) -> tuple[int, list[Memory]]:
    """Blot out these notes' text. Returns how many turns held some, and the other notes that repeat it, which stay."""
    repeating = []
    unsaid = {}  # by the id of such a note: what is erased, and not said by that note
    with audit.action("an erasure"), writer.change(audit.USER) as change:
        for memory in Memory.objects.exclude(reason=""):
            if erased.pieces.search(memory.reason):
                change.update(memory, reason=erased.blotted(memory.reason))
        for memory in Memory.objects.all():
            entry = vault_files.read(memory.path)  # only the file has the private passages
            prose = _prose_of(vars(entry.note if entry and entry.note else memory))
            if erased.is_quoted_in(prose):
                gone = {each for each in erased.phrases if not ErasedText({each}, set()).is_quoted_in(prose)}
                unsaid[memory.id] = ErasedText(gone, erased.words)
                repeating.append(memory)
        _blot_trash(erased)
    with state.lock("read"):
        turns = _blot_turns(erased)
        _blot_sessions(erased, ids)
    _blot_files(erased)
    with writer.lock(), transaction.atomic():
        _blot_history(erased, unsaid)
    return turns, repeating


def trash() -> list[tuple[Path, Entry, Note]]:
    """Return each deleted note in the trash, with its file. The user's other files there are none of ours."""
    deletions = Event.objects.filter(before__has_key="file")
    ids = dict(deletions.values_list("before__file__file_hash", "memory_id"))  # for the notes that state none
    found = []
    for file in vault_files.trashed_files():
        entry = vault_files.entry_of(file.name, file.read_bytes(), file.stat())
        if entry.note and (entry.has_id or entry.file_hash in ids):
            found.append((file, entry, replace(entry.note, id=ids.get(entry.file_hash, entry.note.id))))
    return found


def _blot_history(erased: ErasedText, unsaid: dict[str, ErasedText]) -> None:
    """Blot the other notes' versions and proposals. A note's history keeps what the note itself still says."""
    for event in Event.objects.all():
        own = unsaid.get(event.memory_id, erased)
        before = event.before and own.blotted_version(event.before)
        after = event.after and own.blotted_version(event.after)
        title, label = own.without_phrases(event.title), erased.blotted(event.label)
        if title != event.title and before and "file" in before:
            before["file"]["path"] = f"{vault_files.NOTES}/{_blank_name(event.memory_id)}"
        if (before, after, title, label) != (event.before, event.after, event.title, event.label):
            Event.objects.filter(pk=event.pk).update(before=before, after=after, title=title, label=label)
    for absence in Absence.objects.all():
        Absence.objects.filter(pk=absence.pk).update(columns=erased.blotted_version(absence.columns))
    clean_rows(Proposal.objects.all(), ("reason",), erased.without_phrases)


def _blot_trash(erased: ErasedText) -> None:
    """Blot the deleted notes in such a way that undo still finds them."""
    with vault_files.writing():
        for file, entry, note in trash():
            if not erased.is_quoted_in(_prose_of(vars(note))):
                continue
            data = writing.edit(entry.data, note, Note(**erased.blotted_version(vars(note))))
            write_atomically(file, data)
            if erased.is_quoted_in(note.title):  # a file's name is its title
                file.rename(file.with_name(_blank_name(note.id)))
            for event in Event.objects.filter(before__file__file_hash=entry.file_hash):
                assert event.before
                event.before["file"]["file_hash"] = vault_files.hash_of(data)
                event.save()


def _blank_name(id: str) -> str:
    return f"note-{erasures.digest(id)}.md"


def _blot_turns(erased: ErasedText) -> int:
    """Blot the dialogue, and return how many turns changed. The cuts are recorded first, as transcripts stay whole."""
    keys = []
    with erasures.FILE.editing() as record:
        for key, uuid, text, *rest in Message.objects.values_list("pk", "uuid", *_TURN_PROSE).iterator():
            cut = Cut(length=len(text), spans=[found.span() for found in erased.pieces.finditer(text)])
            if cut.spans or each_text(rest, erased.blotted) != rest:
                keys.append(key)
                if cut not in record.turns.setdefault(uuid, []):  # it is there if an erasure was cut short
                    record.turns[uuid].append(cut)
    with transaction.atomic():  # once a turn is blotted, nothing tells that the index still has its words
        clean_rows(Message.objects.filter(pk__in=keys), _TURN_PROSE, erased.blotted)
        messages.reindex(keys)
    return len(keys)


def _blot_sessions(erased: ErasedText, ids: Collection[str]) -> None:
    """Blot what was made of the dialogue, and what memem gave the agent."""
    piece_terms = [words for piece in erased.phrases | erased.words if (words := set(terms(piece)))]
    with erasures.FILE.editing() as record:
        for session in Session.objects.all():
            # Each of `recalled` is the terms of one statement that memem showed the agent.
            told = [each for each in session.recalled if any(words <= set(each.split()) for words in piece_terms)]
            gone = [*told, *filter(erased.pieces.search, [session.title, *session.edited])]
            record.session_texts.update(erasures.digest(session.id, each) for each in gone)
            row = Session.objects.filter(pk=session.pk)
            if told:
                row.update(recalled=[each for each in session.recalled if each not in told])
            if each_text(session.extracted, erased.blotted) != session.extracted:
                row.update(extracted=None)
    for id in ids:
        named = Q(ids__icontains=f'"{id}"') | Q(listed__icontains=f'"{id}"') | Q(withdrawn__icontains=f'"{id}"')
        Delivery.objects.filter(named).update(text="", cause="")  # a briefing retells it
    clean_rows(Delivery.objects.all(), ("cause", "text"), erased.blotted)
    clean_rows(Session.objects.all(), _SESSION_PROSE, erased.blotted)
    clean_rows(ModelCall.objects.all(), ("error",), erased.blotted)
    Task.objects.all().delete()  # finished tasks, whose results are pickled


def _blot_files(erased: ErasedText) -> None:
    """Take the text out of the logs and the drafts."""
    folder = state.path("")
    # Release 0.2 put a renamed project's playbook into the trash.
    pages = [file for file in vault_files.trashed_files() if playbooks.BEGIN.encode() in file.read_bytes()]
    for file in (*folder.glob("*.log*"), *folder.glob("events.jsonl*"), *folder.glob(f"{drafts.FOLDER}/*"), *pages):
        text = file.read_text("utf-8", "replace")
        if erased.pieces.search(text):
            write_atomically(file, erased.blotted(text).encode())


def clear_database_copies() -> None:
    """Take what has left the tables out of the indexes, the backups and the journal too."""
    keywords.purge()
    semantic.drop_unused_vectors()
    for file in state.path("").glob("memem.db.damaged*"):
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
