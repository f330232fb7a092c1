"""What a user can do to a memory. The admin, the API, the commands and the tools all call these."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from django.utils import timezone

from memories import projects, queries
from memories.errors import MememError, NotFoundError, UnreadableNoteError
from memories.generated import pages
from memories.models import Memory
from memories.note import GENERAL, MAX_CONTENT_CHARS, Note, Status, fingerprint, title_from
from memories.safety import private
from memories.safety.redaction import MASK, clean
from memories.search import contradictions
from memories.storage import rescan, screening, writer
from memories.storage.audit import USER

CONFLICT_REASON = "It looks like a contradiction of another memory."
REDACTED = "A secret in it was masked."


@dataclass(frozen=True)
class Saved:
    outcome: Literal["created", "duplicate", "held", "rejected"]
    id: str | None = None
    reason: str = ""
    contradicts: list[str] = field(default_factory=list)


def draft(content: str, *, title: str = "", project: str = GENERAL, **fields: Any) -> Note:
    """A new note, cleaned but not yet saved."""
    fields = ({"reason": private.UNCLOSED} if private.is_unclosed(content) else {}) | fields
    content, now = tidy(clean(content)), timezone.now()
    day = timezone.localdate(fields.get("said_at") or now)
    defaults: dict[str, Any] = {
        "id": str(uuid.uuid4()),
        "created": day,
        "updated": day,
        "said_at": now.replace(microsecond=0),
    }
    title = " ".join(clean(title).split()) or title_from(content)
    note = Note(title=title, content=content, project=projects.canonical(project), **(defaults | fields))
    return screening.cleaned(note)


def tidy(content: str) -> str:
    return content.replace("\r\n", "\n").replace("\r", "\n").lstrip("\n").rstrip()


def refusal(content: str) -> str:
    if not content.replace(MASK, "").strip():
        return "There is nothing to remember: the text is empty, private, or only a secret."
    if len(content) > MAX_CONTENT_CHARS:
        return f"The text is over the limit of {MAX_CONTENT_CHARS:,} characters; split it, or use `import`."
    return ""


def save_memory(note: Note, *, replaces: Sequence[str] = (), actor: str = USER) -> Saved:
    """Store a note at once. A contradiction is flagged, never refused."""
    if reason := refusal(note.content):
        return Saved("rejected", reason=reason)
    with writer.change(actor) as change:
        replaced = [queries.get_memory(id) for id in replaces]
        if twin := find_duplicate(note):
            if (
                actor == USER
                and twin.status == Status.HELD
                and not (twin.contradicts or screening.objection(twin.as_note()))
            ):
                twin = approve(change, twin)  # all that it lacked was the user's word
            _retire(change, replaced, twin)
            return Saved("duplicate", twin.id, f"The same text is already stored, and is {twin.status}.")
        note = screening.held_if_steering(note)
        held = note.status == Status.HELD
        # An import's look-alikes would flood the review inbox.
        guessed = contradictions.rivals(note) if actor == USER else []
        rivals = replaced if held else [each for each in guessed if each not in replaced]
        if rivals:
            note = replace(note, contradicts=[each.id for each in rivals], reason=note.reason or CONFLICT_REASON)
        memory = change.create(note, pending=actor == USER and not replaced)
        for rival in rivals:
            with suppress(MememError):  # the save stands, and is flagged, even if the other file is stuck
                change.link_conflict(memory, rival)
        _retire(change, replaced, memory)
    reason = memory.reason or REDACTED * (MASK in memory.content)
    return Saved("held" if held else "created", memory.id, reason, memory.contradicts)


def find_duplicate(note: Note) -> Memory | None:
    """A live memory with the same normalised text that applies wherever this note would."""
    text = fingerprint(note.content)
    for memory in Memory.objects.filter(fingerprint=text):
        if memory.project in (note.project, GENERAL):
            with suppress(NotFoundError, UnreadableNoteError):
                memory = writer.refreshed(memory)
                if memory.fingerprint == text and memory.status != Status.DEPRECATED:
                    return memory
    return None


def edit_memory(memory: Memory, *, expected_hash: str | None = None, **fields: Any) -> Memory:
    """Change the given fields. With `expected_hash`, refuse if the file has changed since it was read."""
    if "content" in fields:
        fields["content"] = tidy(fields["content"])
        if reason := refusal(clean(fields["content"])):
            raise MememError(reason)
    if "title" in fields:
        fields["title"] = " ".join(fields["title"].split()) or title_from(fields.get("content", memory.content))
    if "project" in fields:
        fields["project"] = projects.canonical(fields["project"])
    with writer.change(USER) as change:
        edited = change.update(memory, expected_hash=expected_hash, **fields)
    pages.refresh()
    return edited


def tag_memory(memory: Memory, tags: Sequence[str]) -> Memory:
    return edit_memory(memory, tags=list(dict.fromkeys([*writer.refreshed(memory).tags, *tags])))


def deprecate_memory(memory: Memory, *, reason: str = "") -> Memory:
    """Stop recalling a memory and keep its note. Mining will not bring it back."""
    with writer.change(USER) as change:
        memory = writer.refreshed(memory)
        if memory.status != Status.DEPRECATED:
            memory = change.deprecate(memory, reason=reason)
    pages.refresh()
    return memory


def restore_memory(memory: Memory) -> Memory:
    """Make a deprecated or held memory active. This counts as the user's approval of its text."""
    with writer.change(USER) as change:
        successor = queries.live_successor(writer.refreshed(memory))
        memory = approve(change, memory)
        if successor and successor != memory:
            memory = change.update(memory, contradicts=[successor.id], reason="Its replacement is still active.")
            change.link_conflict(memory, successor)
    pages.refresh()
    return memory


def approve(change: writer.Change, memory: Memory) -> Memory:
    note = writer.current(memory).note
    assert note
    change.unlink_conflicts(memory)
    live: dict[str, Any] = {"valid_to": None, "replaced_by": "", "reason": "", "contradicts": []}
    return change.update(memory, status=Status.ACTIVE.value, reviewed=screening.approval(note), **live)


def delete_memory(memory: Memory) -> None:
    with writer.change(USER) as change:
        change.delete(memory)
    pages.refresh()


def merge_memories(memories: Sequence[Memory]) -> Memory:
    """One new note with the text of all, which replaces them."""
    with writer.change(USER) as change:
        parts = sorted(map(writer.refreshed, memories), key=lambda each: (each.created, each.key))
        if len(parts) < 2 or len({each.project for each in parts}) > 1:
            raise MememError("Choose two or more memories of one project to merge.")
        if any(each.status == Status.DEPRECATED for each in parts):
            raise MememError("One of those is deprecated; restore it first if its text still holds.")
        lists = {
            key: list(dict.fromkeys(item for each in parts for item in getattr(each, key)))
            for key in ("tags", "cues", "paths")
        }
        note = draft(
            "\n\n".join(dict.fromkeys(each.content for each in parts)),
            title=parts[-1].title,
            project=parts[-1].project,
            kind=parts[-1].kind,
            importance=max(each.importance for each in parts),
            **lists,
        )
        if reason := refusal(note.content):
            raise MememError(reason)
        merged = change.create(note)
        _retire(change, parts, merged)
    return merged


def move_project(old: str, new: str) -> str:
    """Rename a project, or merge it into another. Its folders and its old name lead to the new one."""
    new = projects.rename(old, new)
    for memory in list(Memory.objects.filter(project=old)):
        with writer.change(USER) as change, suppress(NotFoundError, UnreadableNoteError):
            change.update(memory, project=new, tags=[new if tag == old else tag for tag in memory.tags])
    rescan.follow_aliases()
    pages.move_playbook(old, new)
    return new


def _retire(change: writer.Change, replaced: Sequence[Memory], successor: Memory) -> None:
    if replaced and successor.status == Status.ACTIVE:
        for memory in replaced:
            if memory != successor:
                change.deprecate(memory, successor=successor)
        pages.refresh()
