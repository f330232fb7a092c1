"""Erasing notes from the vault, the mirror and the history. `memem_site.erasing` does the rest of memem's files."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

from memories import queries
from memories.curation import traces
from memories.curation.traces import Traces
from memories.errors import MememError, NotFoundError
from memories.generated import overviews, playbooks
from memories.models import Absence, Event, Match, Memory, NoteFile, Proposal, Repeat, Usage
from memories.search import keywords, semantic
from memories.storage import audit, changesets, rescan, rows, trash, vault, writer
from memories.system.files import write_atomically

_TEXTS = ("title", "content", "evidence")
_LISTS = ("cues", "errors", "commands")


@dataclass(frozen=True)
class Texts:
    """All that some notes ever said."""

    said: list[str]  # titles, texts, evidence and file names
    labels: list[str]  # cues and triggers, which other text may well share


def find(id: str) -> tuple[str, str]:
    """The whole id and the title of a memory, even one that only the history still knows."""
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


def erase(ids: Collection[str]) -> Texts:
    """Remove the notes' files, copies, rows and versions. Their tombstones stay; those hold no text."""
    with changesets.action("an erasure") as changes, writer.change(audit.USER) as change:
        memories = [writer.refreshed(each) for each in Memory.objects.filter(id__in=ids)]
        texts = _texts_of(ids, memories)
        phrases = Traces(traces.phrases(texts.said))
        for memory in memories:
            _remove_note(change, memory)
        trash.erase(ids)
        _blot_trashed_pages(phrases)
        overviews.forget(ids)
        _erase_records(ids, phrases)
        change.record(audit.ERASE, f"{len(ids):,} erased", None, None)
        changes.retracted = True
    keywords.purge()
    semantic.drop_unused_vectors()
    return texts


def still_saying(phrases: Traces) -> list[Memory]:
    """Other notes that hold a sentence of the text, as a merge does. They are not ours to change."""
    texts = Memory.objects.only("id", "title", "content", "evidence", "reason").iterator()
    return [each for each in texts if phrases.are_in(f"{each.title}\n{each.content}\n{each.evidence}\n{each.reason}")]


def _texts_of(ids: Collection[str], memories: list[Memory]) -> Texts:
    versions = [vars(writer.current(each).note) for each in memories]  # only the file has the private passages
    for before, after in Event.objects.filter(memory_id__in=ids).values_list("before", "after"):
        versions += filter(None, [before, after])
    names = [PurePosixPath(each.path).stem for each in memories]
    said = [version[key] for version in versions for key in _TEXTS]
    return Texts([*said, *names], [item for version in versions for key in _LISTS for item in version.get(key, [])])


def _remove_note(change: writer.Change, memory: Memory) -> None:
    change.unlink_conflicts(memory)
    link = f"[[{PurePosixPath(memory.path).stem}]]"  # a file's name is its title
    for other in Memory.objects.exclude(see_also=[]):
        if link in other.see_also:
            change.update(other, see_also=[each for each in other.see_also if each != link])
    copies = list(NoteFile.objects.filter(copy_of=memory.id).values_list("path", flat=True))
    with vault.writing():
        for path in (*copies, memory.path):
            vault.file(path).unlink(missing_ok=True)
    rows.drop([memory.path], change.author)
    rescan.refresh(copies)


def _blot_trashed_pages(phrases: Traces) -> None:
    """A renamed project's playbook lies in the trash, with its notes' text."""
    with vault.writing():
        for file in trash.files():
            page = file.read_text("utf-8", "replace")
            if playbooks.BEGIN in page and phrases.are_in(page):
                write_atomically(file, phrases.blotted(page).encode())


def _erase_records(ids: Collection[str], phrases: Traces) -> None:
    for model in (Event, Absence, Usage, Match, Repeat):
        model.objects.filter(memory_id__in=ids).delete()
    for proposal in Proposal.objects.all():
        if set(proposal.memory_ids) & set(ids):
            proposal.delete()
    # Another note's history may quote the text, unless that note itself still does.
    others = Event.objects.exclude(memory_id__in=[each.id for each in still_saying(phrases)])
    for values in list(others.values("pk", "title", "label", "before", "after")):
        if (blotted := phrases.blotted(values)) != values:
            Event.objects.filter(pk=blotted.pop("pk")).update(**blotted)
    audit.erase_from_log(ids)
