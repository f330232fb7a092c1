"""Erasing, in every app: a note's text (`delete --erase`), or conversations (`forget`). There is no undo.

A note's text is also blotted out of all that may quote it: other notes' history, dialogue, logs and files.
"""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

from django.db import connection, transaction
from django.db.models import Q
from django.template.defaultfilters import pluralize
from django_q.models import Task

from memem_site.server import retention
from memories import projects, queries
from memories.curation import drafts, review, rule_files
from memories.errors import MememError, NotFoundError
from memories.exchange import playbooks
from memories.models import Absence, Event, Match, Memory, NoteFile, Proposal, ProposalKind, Repeat, Usage
from memories.notes import writing
from memories.notes.note import Note, Status
from memories.safety.redaction import each_text
from memories.search import keywords, semantic
from memories.search.terms import CJK, terms
from memories.services import ActionResult, memory_count
from memories.system import backup, state
from memories.system.files import write_atomically
from memories.vault import audit, erasures, rescan, vault_files, writer
from memories.vault.erasures import BLOT, Cut, Repeater
from memories.vault.vault_files import Entry
from mining import worker
from mining.models import Message, ModelCall, Session
from mining.sessions import ingest, messages
from mining.sessions.privacy import clean_rows
from recall.models import Delivery

_SAID = ("title", "content", "evidence", "name")  # the last is its file's
_LABELS = ("cues", "errors", "commands")  # other notes may share these, so only their telling words go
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


def find_memories(ids: Sequence[str]) -> dict[str, str]:
    """Return the title of each memory to erase, by its whole id. A merged note brings the parts that it was made of."""
    titles = dict(map(_find_memory, ids))
    queue = list(titles)
    for id in queue:  # which grows as parts are found
        for part in _parts_of(id):
            if part.id not in titles:
                titles[part.id] = part.title
                queue.append(part.id)
    return titles


def erase(ids: Collection[str]) -> ActionResult:
    """Take these memories' text out of the vault, the database, the dialogue and the logs, and tell other machines."""
    with state.lock("erase"):
        erasures.current()  # damage stops it before it has begun
        vault_files.require()
        markers = erasures.mark(ids)
        turns, repeating = _erase_notes(ids)
        _clear_database_copies()
        with erasures.FILE.editing() as record:
            record.markers_done.update(markers)
    blotted = f", and blotted the text out of {turns:,} stored turn{pluralize(turns)}" if turns else ""
    warnings = [
        f"Memory {each.short_id} also holds some of the text. Edit or delete it, and the text leaves its history too."
        for each in repeating
    ]
    for copy in rule_files.all_copies():
        if copy.id in ids:
            warnings.append(f"{copy.file} has a shared copy; Review offers to take it out.")
    warnings.append("Copies outside memem stay: the agent's own transcripts, git history and your backups.")
    return ActionResult(f"Erased {memory_count(list(ids))}{blotted}.", changed=list(ids), warnings=warnings)


def finish() -> None:
    """Erase what other machines have erased, and the erased text that a note has stopped repeating."""
    with state.lock("erase"):
        if erasures.is_unfinished():
            _follow_markers()
            for id, repeater in erasures.changed_repeaters().items():
                _follow_repeater(id, repeater)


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


def _find_memory(id: str) -> tuple[str, str]:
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


def _parts_of(id: str) -> list[Memory]:
    """Return the deprecated notes that this one was merged from. Those that it only corrects are none."""
    parts = list(Memory.objects.filter(replaced_by=id, status=Status.DEPRECATED))
    if len(parts) < 2:
        return []
    accepted = Event.objects.filter(op=review.PROPOSAL_SETTLED, title=ProposalKind.MERGE.label).values("change")
    merges = Event.objects.filter(Q(label__regex=r"^the merging of \d") | Q(change__in=accepted))
    if merges.filter(op=audit.SAVE, memory_id=id).exists():
        return parts
    said = "\n".join(_texts(_versions([id]), "content"))  # another machine merged them, or the history is lost
    return [each for each in parts if each.content in said]


def _follow_markers() -> None:
    """A marker never removes a note's file: it waits until the sync has."""
    done = erasures.current().markers_done
    living = set(map(erasures.digest, Memory.objects.values_list("id", flat=True)))
    due = {name: digest for name, digest in erasures.markers().items() if name not in done and digest not in living}
    if not due:
        return
    known = {*Event.objects.values_list("memory_id", flat=True), *Absence.objects.values_list("pk", flat=True)}
    known.update(note.id for _, _, note in _trash())
    if ids := [id for id in known if erasures.digest(id) in due.values()]:
        _erase_notes(ids)
    _clear_database_copies()
    with erasures.FILE.editing() as record:
        record.markers_done.update(due)


def _follow_repeater(id: str, repeater: Repeater) -> None:
    """Blot the erased sentences again, now that the note which repeated them has changed."""
    if not Memory.objects.filter(id=id).exists() and not Event.objects.filter(memory_id=id, op=audit.DELETE).exists():
        return  # it is only away
    said = _phrases_of(_texts(_versions([id]), *_SAID))
    phrases = {each for each in said if erasures.digest(id, each) in repeater.sentences}
    _blot(phrases, phrases, [id])
    _clear_database_copies()


def _rename_after_title(memory: Memory) -> list[str]:
    """Name a file that memem named after its note's present title. Returns its former name, if that differs."""
    old = PurePosixPath(memory.path)
    new = old.with_name(writing.file_name(memory.as_note()))
    if not old.stem.endswith(memory.short_id) or vault_files.file(str(new)).exists():
        return []
    with audit.action("an erasure") as changes, writer.change(audit.USER) as change, vault_files.writing():
        changes.retracted = True  # the generated pages link to it by name
        vault_files.file(str(old)).rename(vault_files.file(str(new)))
        rescan.refresh([str(new), str(old)])
        _replace_links(change, old.stem, [f"[[{new.stem}]]"])
    return [old.stem]


def _erase_notes(ids: Collection[str]) -> tuple[int, list[Memory]]:
    """Remove the notes' files, copies and rows, then their text, and last their versions. Tombstones hold none.

    So if it is cut short, `finish` still has the versions to tell it what to blot.
    """
    worker.read_what_is_new(wait=True)  # or a transcript not yet read would bring the text in afterwards
    with audit.action("an erasure") as changes, writer.change(audit.USER) as change, vault_files.writing():
        memories = list(map(writer.refreshed, Memory.objects.filter(id__in=ids)))
        versions = _versions(ids)
        for memory in memories:
            change.unlink_conflicts(memory)
            _replace_links(change, PurePosixPath(memory.path).stem, [])
            copies = list(NoteFile.objects.filter(copy_of=memory.id).values_list("path", flat=True))
            for path in (*copies, memory.path):
                vault_files.file(path).unlink(missing_ok=True)
            rescan.drop_rows([memory.path], change.author)
            rescan.refresh(copies)
        for file, _, note in _trash():
            if note.id in ids:
                file.unlink()
        for model in (Usage, Match, Repeat):
            model.objects.filter(memory_id__in=ids).delete()
        for id in ids:
            Proposal.objects.filter(memory_ids__icontains=json.dumps(id)).delete()
        audit.erase_from_log(ids)
        change.record(audit.ERASE, f"{len(ids):,} erased", None, None)
        changes.retracted = True
    titles = {f"“{title}”" for title in _texts(versions, "title")}  # as the history names even a short one
    found = _blot(_phrases_of(_texts(versions, *_SAID)) | titles, _texts(versions, *_SAID, *_LABELS), ids)
    for history in (Event, Absence):
        history.objects.filter(memory_id__in=ids).delete()
    return found


def _blot(phrases: set[str], texts: Collection[str], ids: Collection[str]) -> tuple[int, list[Memory]]:
    """Blot out the phrases and the texts' telling words, and record which notes still repeat a phrase."""
    playbooks.forget_statements(ids)
    erased = ErasedText(phrases, set())
    titles = Event.objects.values_list("memory_id", "before__title")
    once_named_so = Memory.objects.filter(id__in={id for id, title in titles if erased.is_quoted_in(str(title))})
    former_names = {name for memory in once_named_so for name in _rename_after_title(memory)}
    turns, repeating = _blot_everywhere(ErasedText(phrases | former_names, _telling_words(texts)), ids)
    with erasures.FILE.editing() as record:
        record.repeaters = {id: each for id, each in record.repeaters.items() if id not in ids}
        for memory in repeating:
            sentences = filter(erased.is_quoted_in, _phrases_of(_texts(_versions([memory.id]), *_SAID)))
            repeater = record.repeaters.setdefault(memory.id, Repeater(file_hash=memory.file_hash, sentences=set()))
            repeater.sentences.update(erasures.digest(memory.id, each) for each in sentences)
    return turns, repeating


def _versions(ids: Collection[str]) -> list[dict[str, Any]]:
    """Return every version of these notes. Only the files have the private passages."""
    versions = list(Absence.objects.filter(memory_id__in=ids).values_list("columns", flat=True))
    for memory in Memory.objects.filter(id__in=ids):
        versions.append(vars(writer.current(memory).note) | {"name": PurePosixPath(memory.path).stem})
    versions += [vars(note) for _, _, note in _trash() if note.id in ids]
    events = Event.objects.filter(memory_id__in=ids)
    for before, after, path in events.values_list("before", "after", "before__file__path"):
        versions += filter(None, [before, after, {"name": PurePosixPath(path or "").stem}])
    return versions


def _texts(versions: list[dict[str, Any]], *keys: str) -> list[str]:
    texts: list[str] = []
    for version, key in product(versions, keys):
        value = version.get(key, [])
        texts += [value] if isinstance(value, str) else value
    return texts


def _replace_links(change: writer.Change, stem: str, links: list[str]) -> None:
    """A link holds a file's name, which is its title."""
    link = f"[[{stem}]]"
    for other in Memory.objects.exclude(see_also=[]):
        if link in other.see_also:
            change.update(other, see_also=[each for each in other.see_also if each != link] + links)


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


def _prose_of(version: dict[str, Any]) -> str:
    return "\n".join(_texts([version], *_NOTE_PROSE))


def _phrases_of(texts: Iterable[str]) -> set[str]:
    """Return their sentences, except those short enough to occur anywhere by chance."""
    pieces = _PIECE.findall("\n".join(_SENTENCE_END.split("\n".join(texts))))
    return {phrase for piece in pieces if len((phrase := piece.rstrip(" \t#*->.…")).encode()) >= _SHORTEST_PHRASE}


def _telling_words(texts: Iterable[str]) -> set[str]:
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


def _blot_everywhere(erased: ErasedText, ids: Collection[str]) -> tuple[int, list[Memory]]:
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
        turns = _blot_dialogue(erased, ids)
    messages.reindex(turns)
    _blot_files(erased)
    with writer.lock(), transaction.atomic():
        _blot_history(erased, unsaid)
    return len(turns), repeating


def _trash() -> list[tuple[Path, Entry, Note]]:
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
        for file, entry, note in _trash():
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


def _blot_dialogue(erased: ErasedText, ids: Collection[str]) -> list[int]:
    """Blot the sessions and what was made of them, and return the keys of the turns that changed.

    What goes is recorded first, since the transcripts still hold it.
    """
    piece_terms = list(filter(None, map(set, map(terms, erased.phrases | erased.words))))
    with erasures.FILE.editing() as record:
        for uuid, text, *rest in Message.objects.values_list("uuid", *_TURN_PROSE).iterator():
            spans = [found.span() for found in erased.pieces.finditer(text)]
            if spans or each_text(rest, erased.blotted) != rest:
                record.turns.setdefault(uuid, []).append(Cut(length=len(text), spans=spans))
        for session in Session.objects.all():
            # Each of `recalled` is the terms of one statement that memem showed the agent.
            told = [each for each in session.recalled if any(map(set(each.split()).issuperset, piece_terms))]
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
    return clean_rows(Message.objects.iterator(), _TURN_PROSE, erased.blotted)


def _blot_files(erased: ErasedText) -> None:
    """Take the text out of the logs and the drafts."""
    folder = state.path("")
    # Release 0.2 put a renamed project's playbook into the trash.
    pages = [file for file in vault_files.trashed_files() if playbooks.BEGIN.encode() in file.read_bytes()]
    for file in (*folder.glob("*.log*"), *folder.glob("events.jsonl*"), *folder.glob(f"{drafts.FOLDER}/*"), *pages):
        text = file.read_text("utf-8", "replace")
        if erased.pieces.search(text):
            write_atomically(file, erased.blotted(text).encode())


def _clear_database_copies() -> None:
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
