"""Erasing, in every app: a note's text (`delete --erase`), or conversations (`forget`). There is no undo."""

import json
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import Any

from django.db.models import Q
from django.template.defaultfilters import pluralize

from memem_site.operations import blotting
from memem_site.operations.blotting import ErasedText, phrases_of, texts_of
from memories import projects, queries
from memories.curation import review, rule_files
from memories.errors import MememError, NotFoundError
from memories.exchange import playbooks
from memories.models import Absence, Event, Match, Memory, NoteFile, Proposal, ProposalKind, Repeat, Usage
from memories.notes import writing
from memories.notes.note import Status
from memories.services import ActionResult, memory_count
from memories.system import state
from memories.vault import audit, erasures, rescan, rows, vault_files, writer
from memories.vault.erasures import Repeater
from mining import worker
from mining.models import Session
from mining.sessions import ingest, messages
from recall.models import Delivery

_SAID = ("title", "content", "evidence", "name")  # the last is its file's
_LABELS = ("cues", "errors", "commands")  # other notes may share these, so only their telling words go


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
        # Or a transcript not yet read would bring the text in afterwards. It may take long, so it precedes the
        # markers: one that is left for a note that stays would turn its later deletion into an erasure.
        worker.read_what_is_new(wait=True)
        markers = erasures.mark(ids)
        turns, repeating = _erase_notes(ids)
        blotting.clear_database_copies()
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
    said = "\n".join(texts_of(_versions([id]), "content"))  # another machine merged them, or the history is lost
    return [each for each in parts if each.content in said]


def _follow_markers() -> None:
    """A marker never removes a note's file: it waits until the sync has."""
    done = erasures.current().markers_done
    living = set(map(erasures.digest, Memory.objects.values_list("id", flat=True)))
    due = {name: digest for name, digest in erasures.markers().items() if name not in done and digest not in living}
    if not due:
        return
    known = {*Event.objects.values_list("memory_id", flat=True), *Absence.objects.values_list("pk", flat=True)}
    known.update(note.id for _, _, note in blotting.trash())
    if ids := [id for id in known if erasures.digest(id) in due.values()]:
        worker.read_what_is_new(wait=True)
        _erase_notes(ids)
    blotting.clear_database_copies()
    with erasures.FILE.editing() as record:
        record.markers_done.update(due)


def _follow_repeater(id: str, repeater: Repeater) -> None:
    """Blot the erased sentences again, now that the note which repeated them has changed."""
    if not Memory.objects.filter(id=id).exists() and not Event.objects.filter(memory_id=id, op=audit.DELETE).exists():
        return  # it is only away
    said = phrases_of(texts_of(_versions([id]), *_SAID))
    phrases = {each for each in said if erasures.digest(id, each) in repeater.sentences}
    _blot(phrases, phrases, [id])
    blotting.clear_database_copies()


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
    with audit.action("an erasure") as changes, writer.change(audit.USER) as change, vault_files.writing():
        memories = list(map(writer.refreshed, Memory.objects.filter(id__in=ids)))
        versions = _versions(ids)
        for memory in memories:
            change.unlink_conflicts(memory)
            _replace_links(change, PurePosixPath(memory.path).stem, [])
            copies = list(NoteFile.objects.filter(copy_of=memory.id).values_list("path", flat=True))
            for path in (*copies, memory.path):
                vault_files.file(path).unlink(missing_ok=True)
            rows.drop([memory.path], change.author)
            rescan.refresh(copies)
        for file, _, note in blotting.trash():
            if note.id in ids:
                file.unlink()
        for model in (Usage, Match, Repeat):
            model.objects.filter(memory_id__in=ids).delete()
        for id in ids:
            Proposal.objects.filter(memory_ids__icontains=json.dumps(id)).delete()
        audit.erase_from_log(ids)
        change.record(audit.ERASE, f"{len(ids):,} erased", None, None)
        changes.retracted = True
    titles = {f"“{title}”" for title in texts_of(versions, "title")}  # as the history names even a short one
    found = _blot(phrases_of(texts_of(versions, *_SAID)) | titles, texts_of(versions, *_SAID, *_LABELS), ids)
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
    turns, repeating = blotting.blot_everywhere(ErasedText(phrases | former_names, blotting.telling_words(texts)), ids)
    with erasures.FILE.editing() as record:
        record.repeaters = {id: each for id, each in record.repeaters.items() if id not in ids}
        for memory in repeating:
            sentences = filter(erased.is_quoted_in, phrases_of(texts_of(_versions([memory.id]), *_SAID)))
            repeater = record.repeaters.setdefault(memory.id, Repeater(file_hash=memory.file_hash, sentences=set()))
            repeater.sentences.update(erasures.digest(memory.id, each) for each in sentences)
    return turns, repeating


def _versions(ids: Collection[str]) -> list[dict[str, Any]]:
    """Return every version of these notes. Only the files have the private passages."""
    versions = list(Absence.objects.filter(memory_id__in=ids).values_list("columns", flat=True))
    for memory in Memory.objects.filter(id__in=ids):
        versions.append(vars(writer.current(memory).note) | {"name": PurePosixPath(memory.path).stem})
    versions += [vars(note) for _, _, note in blotting.trash() if note.id in ids]
    events = Event.objects.filter(memory_id__in=ids)
    for before, after, path in events.values_list("before", "after", "before__file__path"):
        versions += [before or {}, after or {}, {"name": PurePosixPath(path or "").stem}]
    return versions


def _replace_links(change: writer.Change, stem: str, links: list[str]) -> None:
    """A link holds a file's name, which is its title."""
    link = f"[[{stem}]]"
    for other in Memory.objects.exclude(see_also=[]):
        if link in other.see_also:
            change.update(other, see_also=[each for each in other.see_also if each != link] + links)
