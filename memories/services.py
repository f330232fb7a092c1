"""What a user can do to a memory. The admin, the API, the commands and the tools all call these."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from django.utils import timezone

from memories import projects, queries
from memories.errors import MememError, NotFoundError, UnreadableNoteError
from memories.models import Memory
from memories.note import GENERAL, MAX_CONTENT_CHARS, Note, Status, fingerprint, title_from
from memories.notefile import reading
from memories.safety import private
from memories.safety.redaction import MASK, clean
from memories.search import contradictions
from memories.storage import markup, renaming, screening, writer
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
    if reading.has_merge_markers(content):
        return "The text holds the markers of an unfinished git merge; put them in a code block if you mean them."
    return markup.garbling(content)


def save_memory(note: Note, *, replaces: Sequence[str] = (), actor: str = USER, as_typed: str = "") -> Saved:
    """Store a note at once. A contradiction is flagged, never refused.

    `as_typed` is the text with its private passages, where the user wants those kept in the file.
    """
    if reason := refusal(note.content):
        return Saved("rejected", reason=reason)
    with writer.change(actor) as change:
        replaced = [writer.refreshed(queries.get_memory(id)) for id in replaces]
        if twin := find_duplicate(note):
            return _save_again(change, twin, replaced, _additions(twin, note, as_typed) if actor == USER else {})
        note = screening.held_if_steering(note)
        held = note.status == Status.HELD
        # An import's look-alikes would flood the review inbox.
        guessed = _likely_rivals(note, replaced) if actor == USER else []
        rivals = replaced if held else [each for each in guessed if each not in replaced]
        for old in replaced:  # or a corrected rule would drop out of the list that a session starts with
            note = replace(note, kind=note.kind or old.kind, pinned=note.pinned or old.pinned)
        memory = change.create(_flagged(note, rivals), pending=actor == USER and not replaced, as_typed=tidy(as_typed))
        _link(change, memory, rivals)
        _retire(change, replaced, memory)
    return Saved("held" if held else "created", memory.id, _remarks(memory, replaced), memory.contradicts)


def project_of(replaces: Sequence[str]) -> str:
    """Where a correction belongs: with the memories that it replaces, if they share a project."""
    names = {queries.get_memory(id).project_id for id in replaces}
    return names.pop() if len(names) == 1 else ""


def _save_again(change: writer.Change, twin: Memory, replaced: Sequence[Memory], additions: dict[str, Any]) -> Saved:
    lacks_only_approval = twin.status == Status.HELD and not (twin.contradicts or screening.objection(twin.as_note()))
    if change.author.actor == USER and lacks_only_approval:
        twin = approve(change, twin)
    if additions:
        # With its file's hash, the text may hold private passages.
        twin = change.update(twin, expected_hash=twin.file_hash, **additions)
    _retire(change, replaced, twin)
    remarks = [f"The same text is already stored, and is {twin.status}."]
    if additions:
        remarks.append(f"This save changed its {', '.join(additions)}.")
    if screening.is_blind_guard(twin.as_note()):
        remarks.append(f"Note that {screening.BLIND_GUARD}.")
    return Saved("duplicate", twin.id, " ".join(remarks))


def _additions(twin: Memory, note: Note, as_typed: str) -> dict[str, Any]:
    """What a second save of the same text asks for that the stored note lacks."""
    wanted: dict[str, Any] = {"guard": twin.guard or note.guard, "pinned": twin.pinned or note.pinned}
    wanted["only_on_branch"] = twin.only_on_branch and note.only_on_branch
    for key in ("commands", "errors", "paths"):
        wanted[key] = list(dict.fromkeys([*getattr(twin, key), *getattr(note, key)]))
    additions = {key: value for key, value in wanted.items() if value != getattr(twin, key)}
    in_file = writer.current(twin).note
    if in_file and (content := writer.with_passages_of(tidy(as_typed), in_file.content)) != in_file.content:
        additions["content"] = content
    return additions


def _likely_rivals(note: Note, replaced: Sequence[Memory]) -> list[Memory]:
    """Its look-alikes, and what has since taken the place of the text that it corrects or repeats."""
    same_text = Memory.objects.filter(fingerprint=fingerprint(note.content), project__in=[note.project, GENERAL])
    successors = [queries.live_successor(each) for each in (*replaced, *same_text)]
    differing = [each for each in successors if each and note.content not in each.content]
    return list(dict.fromkeys([*contradictions.rivals(note), *differing]))


def _remarks(memory: Memory, replaced: Sequence[Memory]) -> str:
    remarks = [memory.reason]
    if MASK in memory.content and not memory.reason:
        remarks.append(REDACTED)
    if screening.is_blind_guard(memory.as_note()):
        remarks.append(f"Note that {screening.BLIND_GUARD}.")
    if not memory.guard and any(each.guard for each in replaced):
        remarks.append("The memory that it replaces was a guard; this one is not.")
    return " ".join(filter(None, remarks))


def find_duplicate(note: Note) -> Memory | None:
    """A live memory with the same normalised text that applies wherever this note would."""
    text = fingerprint(note.content)
    for memory in Memory.objects.filter(fingerprint=text):
        if memory.project_id in (note.project, GENERAL):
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
        return change.update(memory, expected_hash=expected_hash, **fields)


def edit_file(memory: Memory, data: bytes, *, expected_hash: str) -> Memory:
    """Take the note's whole file as the user has rewritten it. Text with no front matter is the note's new text."""
    front, body = reading.read_parts(data)
    if reason := refusal(clean(body)):
        raise MememError(reason)
    with writer.change(USER) as change:
        if not front and reading.read_parts(writer.current(memory).data)[0]:
            return change.update(memory, expected_hash=expected_hash, content=tidy(body))
        return change.rewrite(memory, data, expected_hash=expected_hash)


def tag_memory(memory: Memory, tags: Sequence[str]) -> Memory:
    return edit_memory(memory, tags=list(dict.fromkeys([*writer.refreshed(memory).tags, *tags])))


def deprecate_memory(memory: Memory, *, reason: str = "") -> Memory:
    """Stop recalling a memory and keep its note. Mining will not bring it back."""
    with writer.change(USER) as change:
        memory = writer.refreshed(memory)
        if memory.status != Status.DEPRECATED:
            memory = change.deprecate(memory, reason=reason)
    return memory


def restore_memory(memory: Memory) -> Memory:
    """Make a deprecated or held memory active. This approves its text, but settles none of its conflicts."""
    with writer.change(USER) as change:
        memory = writer.refreshed(memory)
        if memory.status == Status.ACTIVE:
            return memory
        successor = queries.live_successor(memory)
        rivals = [successor] if successor else rivals_of(memory)
        memory = approve(change, memory)
        if rivals:
            reason = "Its replacement is still active." if successor else CONFLICT_REASON
            memory = change.update(memory, contradicts=[each.id for each in rivals], reason=reason)
            _link(change, memory, rivals)
    return memory


def rivals_of(memory: Memory) -> list[Memory]:
    return list(Memory.objects.named(memory.contradicts).exclude(status=Status.DEPRECATED))


def approve(change: writer.Change, memory: Memory) -> Memory:
    note = writer.current(memory).note
    assert note
    change.unlink_conflicts(memory)
    live: dict[str, Any] = {"valid_to": None, "replaced_by": "", "reason": "", "contradicts": []}
    return change.update(memory, status=Status.ACTIVE.value, reviewed=screening.approval(note), **live)


def delete_memory(memory: Memory) -> None:
    with writer.change(USER) as change:
        change.delete(memory)


def merge_memories(memories: Sequence[Memory], *, text: tuple[str, str] | None = None) -> Memory:
    """One new note that replaces them and takes over their conflicts. Without a title and `text`, theirs are joined."""
    with writer.change(USER) as change:
        parts = sorted(map(writer.refreshed, dict.fromkeys(memories)), key=lambda each: (each.created, each.key))
        if len(parts) < 2 or len({each.project_id for each in parts}) > 1:
            raise MememError("Choose two or more memories of one project to merge.")
        if any(each.status == Status.DEPRECATED for each in parts):
            raise MememError("One of those is deprecated; restore it first if its text still holds.")
        if {each.content for each in parts} != {each.content for each in memories}:
            text = None  # it was worded from texts that have changed since
        note = screening.held_if_steering(_merged(parts, text))
        if reason := refusal(note.content):
            raise MememError(reason)
        rivals = [rival for part in parts for rival in rivals_of(part) if rival not in parts]
        # A held merge is set against its parts, so that keeping it in Review retires them.
        rivals = parts if note.status == Status.HELD else list(dict.fromkeys(rivals))
        merged = change.create(_flagged(note, rivals))
        _link(change, merged, rivals)
        _retire(change, parts, merged)
    return merged


def _merged(parts: Sequence[Memory], text: tuple[str, str] | None) -> Note:
    title, content = text or (parts[-1].title, "\n\n".join(dict.fromkeys(each.content for each in parts)))
    lists: dict[str, Any] = {
        key: list(dict.fromkeys(item for each in parts for item in getattr(each, key)))
        for key in ("tags", "cues", "paths", "commands", "errors", "replaces_on_merge")
    }
    return draft(
        content,
        title=title,
        project=parts[-1].project_id,
        kind=parts[-1].kind,
        importance=max(each.importance for each in parts),
        guard=any(each.guard for each in parts),
        pinned=any(each.pinned for each in parts),
        only_on_branch=max(each.only_on_branch for each in parts),
        **lists,
    )


def move_project(old: str, new: str) -> str:
    """Rename a project, or merge it into another. Its folders and its old name lead to the new one."""
    return renaming.rename(old, new).new


def _flagged(note: Note, rivals: Sequence[Memory]) -> Note:
    if not rivals:
        return note
    return replace(note, contradicts=[each.id for each in rivals], reason=note.reason or CONFLICT_REASON)


def _link(change: writer.Change, memory: Memory, rivals: Sequence[Memory]) -> None:
    for rival in rivals:
        with suppress(MememError):  # the memory stands, and is flagged, even if the other file is stuck
            change.link_conflict(memory, rival)


def _retire(change: writer.Change, replaced: Sequence[Memory], successor: Memory) -> None:
    if successor.status == Status.ACTIVE:
        for memory in replaced:
            if memory != successor:
                change.deprecate(memory, successor=successor)
