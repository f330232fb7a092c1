"""What a user can do to memories. The admin, the API, the commands and the tools all call these.

A function on one memory returns it, and raises if it cannot be changed. One on several is a single entry in the
history, and returns an ActionResult that says what became of each.
"""

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from django.template.defaultfilters import pluralize
from django.utils import timezone

from memories import projects, queries
from memories.errors import MememError, NotFoundError, UnreadableNoteError
from memories.models import Event, Memory
from memories.notes import reading
from memories.notes.note import CONDITIONS, GENERAL, MAX_CONTENT_CHARS, Note, Status, distinct, fingerprint, title_from
from memories.safety import private
from memories.safety.redaction import MASK, clean
from memories.search import neighbours
from memories.vault import audit, screening, succession, writer
from memories.vault.audit import USER

CONFLICT_REASON = "It looks like a contradiction of another memory."
EDIT_HELD = "The edit is held for review, and the note stays as it was until then."
REDACTED = "A secret in it was masked."


@dataclass(frozen=True)
class Saved:
    outcome: Literal["created", "duplicate", "held", "rejected"]
    id: str | None = None
    reason: str = ""
    contradicts: list[str] = field(default_factory=list)


@dataclass
class ActionResult:
    message: str = ""
    change: str = ""  # the change set to undo; empty if nothing changed
    changed: list[str] = field(default_factory=list)  # ids
    unchanged: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def draft(content: str, *, title: str = "", project: str = GENERAL, **fields: Any) -> Note:
    """Return a new note, cleaned but not yet saved."""
    reason = private.UNCLOSED if private.is_unclosed(content) else ""
    content = tidy(clean(content))
    now = timezone.now().replace(microsecond=0)
    day = timezone.localdate(fields.get("said_at") or now)
    note = Note(
        id=str(uuid.uuid4()),
        title=" ".join(clean(title).split()) or title_from(content),
        content=content,
        project=projects.canonical(project),
        created=day,
        updated=day,
        said_at=now,
        reason=reason,
    )
    return screening.cleaned(replace(note, **fields))


def tidy(content: str) -> str:
    """Normalise line ends, and drop blank lines at either end."""
    return content.replace("\r\n", "\n").replace("\r", "\n").lstrip("\n").rstrip()


def refusal(content: str) -> str:
    """Return why this text cannot be stored, or nothing if it can."""
    if not content.replace(MASK, "").strip():
        return "There is nothing to remember: the text is empty, private, or only a secret."
    if len(content) > MAX_CONTENT_CHARS:
        return f"The text is over the limit of {MAX_CONTENT_CHARS:,} characters; split it, or use `import`."
    if reading.has_merge_markers(content):
        return "The text holds the markers of an unfinished git merge; put them in a code block if you mean them."
    return screening.garbling(content)


def save_memory(note: Note, *, replaces: Sequence[str] = (), actor: str = USER, as_typed: str = "") -> Saved:
    """Store a note at once. A contradiction is flagged, never refused.

    `as_typed` is the text with its private passages, which only the file holds.
    """
    if reason := refusal(note.content):
        return Saved("rejected", reason=reason)
    with writer.change(actor) as change:
        replaced = [writer.refreshed(queries.get_memory(id)) for id in replaces]
        if twin := find_duplicate(note):
            additions = _additions(twin, note, as_typed)
            # A twin in `general` stands for a project's note only as it is, since that save may not change it.
            if twin.project_id == note.project or not (twin.status == Status.HELD or replaced or additions):
                return _save_again(change, twin, additions, replaced)
        is_typed = actor == USER  # an import's look-alikes would flood Review
        rivals = _likely_rivals(note, replaced) if is_typed else []
        note = succession.successor(note, list(map(_as_predecessor, replaced)))
        memory = _create(change, note, replaced, rivals, as_typed=tidy(as_typed), pending=is_typed and not replaced)
    remark = memory.reason
    if MASK in memory.content and not remark:
        remark = REDACTED
    if screening.is_blind_guard(note):
        remark += f" Note that {screening.BLIND_GUARD}."
    elif any(each.guard for each in replaced):
        remark += f" It takes over the guard on {', '.join([*memory.commands, *memory.paths])}."
    return Saved("held" if memory.status == Status.HELD else "created", memory.id, remark.strip(), memory.contradicts)


def project_of(replaces: Sequence[str]) -> str:
    """Return the project that the memories with these ids share, if they do. A correction belongs there."""
    names = {queries.get_memory(id).project_id for id in replaces}
    return names.pop() if len(names) == 1 else ""


def _create(
    change: writer.Change,
    note: Note,
    replaced: list[Memory],
    rivals: list[Memory],
    *,
    as_typed: str,
    pending: bool = False,
) -> Memory:
    """Write a note, retire those that it replaces, and mark it and its rivals as in conflict.

    A note that is held retires nothing. Those that it would replace are its rivals, so keeping it in Review does that.
    """
    note = screening.held_if_steering(note)
    if note.status == Status.HELD:
        replaced, rivals = [], replaced
    if rivals:
        note = replace(note, contradicts=[each.id for each in rivals], reason=note.reason or CONFLICT_REASON)
    memory = change.create(note, pending=pending, as_typed=as_typed)
    for rival in rivals:
        change.link_conflict(memory, rival)
    return supersede(change, replaced, memory) if replaced else memory


def _save_again(change: writer.Change, twin: Memory, additions: dict[str, Any], replaced: list[Memory]) -> Saved:
    """Answer a save of text that is stored already. A user's save also approves it, and adds what it lacks."""
    remark = ""
    if change.author.actor == USER:
        if twin.status == Status.HELD and not twin.contradicts and not screening.objection(twin.as_note()):
            twin = approve(change, twin)
        if additions:
            # With its file's hash, the text may hold private passages.
            twin = change.update(twin, expected_hash=twin.file_hash, **additions)
            remark = f" This save changed its {', '.join(additions)}."
    if twin.status == Status.ACTIVE:
        supersede(change, [each for each in replaced if each != twin], twin)
    if screening.is_blind_guard(twin.as_note()):
        remark += f" Note that {screening.BLIND_GUARD}."
    return Saved("duplicate", twin.id, f"The same text is already stored, and is {twin.status}.{remark}")


def _additions(twin: Memory, note: Note, as_typed: str) -> dict[str, Any]:
    """Return the switches, triggers and private passages that a second save of a stored text would add to it."""
    stored = with_passages(twin)
    fields = {key: getattr(note, key) for key in ("guard", "pinned", "at_finish", *CONDITIONS) if getattr(note, key)}
    for key in ("commands", "errors", "paths"):
        fields[key] = distinct(getattr(stored, key) + getattr(note, key))
    fields["content"] = private.carried_over(tidy(as_typed), stored.content)
    if not note.only_on_branch:
        fields["only_on_branch"] = ""
    return stored.changes_to(replace(stored, **fields))


def _likely_rivals(note: Note, replaced: Sequence[Memory]) -> list[Memory]:
    """Return the note's look-alikes, and what has since taken the place of the text that it corrects or repeats."""
    rivals = neighbours.rivals(note)
    same_text = Memory.objects.filter(fingerprint=fingerprint(note.content), project__in=[note.project, GENERAL])
    for successor in map(queries.live_successor, [*replaced, *same_text]):
        if successor and note.content not in successor.content:
            rivals.append(successor)
    return [each for each in distinct(rivals) if each not in replaced]


def find_duplicate(note: Note) -> Memory | None:
    """Return a live memory with the same normalised text that applies wherever this note would."""
    text = fingerprint(note.content)
    same_text = Memory.objects.filter(fingerprint=text, project__in=[note.project, GENERAL])
    for memory in sorted(same_text, key=lambda each: each.project_id == GENERAL):
        with suppress(NotFoundError, UnreadableNoteError):
            memory = writer.refreshed(memory)
            if memory.fingerprint == text and memory.status != Status.DEPRECATED:
                return memory
    return None


def edit_memory(memory: Memory, *, expected_hash: str | None = None, **fields: Any) -> Memory:
    """Change the given fields. With `expected_hash`, refuse if the file has changed since it was read.

    An edit that must wait for review is returned as a note of its own.
    """
    with writer.change(USER) as change:
        memory = writer.refreshed(memory)
        if "content" in fields:
            fields["content"] = tidy(fields["content"])
            _check_storable(fields["content"])
            if not expected_hash:  # a form shows the title too
                fields.setdefault("title", succession.title_after_edit(memory.as_note(), fields["content"]))
        if "title" in fields:
            fields["title"] = " ".join(fields["title"].split()) or title_from(fields.get("content", memory.content))
        if "project" in fields:
            fields["project"] = projects.canonical(fields["project"])
        held = _hold_edit(change, memory, fields, expected_hash)
        return held or change.update(memory, expected_hash=expected_hash, **fields)


def edit_file(memory: Memory, data: bytes, *, expected_hash: str) -> Memory:
    """Take the note's whole file as the user has rewritten it. Text with no front matter is the note's new text."""
    front, body = reading.read_parts(data)
    _check_storable(body)
    with writer.change(USER) as change:
        if not front and reading.read_parts(writer.current(memory).data)[0]:
            return edit_memory(memory, expected_hash=expected_hash, content=body)
        memory = writer.refreshed(memory)
        typed = reading.parse(data, path=memory.path, modified=memory.updated).note
        held = _hold_edit(change, memory, vars(typed), expected_hash)
        return held or change.rewrite(memory, data, expected_hash=expected_hash)


def _check_storable(content: str) -> None:
    if reason := refusal(clean(content)):
        raise MememError(reason)


def _hold_edit(change: writer.Change, memory: Memory, fields: dict[str, Any], file_hash: str | None) -> Memory | None:
    """Store an edit that the scanner objects to as a held rival, so that the note and its guard hold meanwhile."""
    in_file = writer.note_in_file(memory, file_hash)
    edited = replace(in_file, **fields)
    is_steering = screening.objection(edited) and screening.objection(screening.cleaned(edited))
    if not is_steering or {memory.status, edited.status} != {Status.ACTIVE}:
        return None
    as_typed = edited.content if file_hash else private.carried_over(in_file.content, edited.content)
    fresh = draft("")
    note = replace(edited, id=fresh.id, said_at=fresh.said_at, updated=fresh.updated, reviewed="")
    return _create(change, note, [memory], [], as_typed=as_typed)


def supersede(change: writer.Change, old: Sequence[Memory], new: Memory, *, reason: str = "") -> Memory:
    """Retire memories in favour of their correction, which takes what they hand on. Returns the correction."""
    note = writer.refreshed(new).as_note()
    # Nobody has approved a held note's triggers, and a project's own must not come to apply everywhere.
    giving = [each for each in old if each.status != Status.HELD and each.project_id in (new.project_id, GENERAL)]
    if handed_on := note.changes_to(succession.successor(note, list(map(_as_predecessor, giving)))):
        new = change.update(new, **handed_on)
    for memory in old:
        change.deprecate(memory, successor=new, reason=reason)
    return new


def _as_predecessor(memory: Memory) -> Note:
    """Return the memory's note without the paths that have left the repository, unless it guards them."""
    if memory.guard:
        return memory.as_note()
    return replace(memory.as_note(), paths=[each for each in memory.paths if each not in memory.missing_paths])


def tag_memory(memory: Memory, tags: Sequence[str]) -> Memory:
    return edit_memory(memory, tags=distinct([*writer.refreshed(memory).tags, *tags]))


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
        for rival in rivals:
            change.link_conflict(memory, rival)
    return memory


def rivals_of(memory: Memory) -> list[Memory]:
    """Return the live memories that this one is marked as contradicting."""
    return list(Memory.objects.named(memory.contradicts).exclude(status=Status.DEPRECATED))


def approve(change: writer.Change, memory: Memory) -> Memory:
    """Make a memory active, record that the user has seen its text, and end its conflicts."""
    change.unlink_conflicts(memory)
    return change.update(
        memory,
        status=Status.ACTIVE.value,
        reviewed=screening.approval(writer.note_in_file(memory)),
        valid_to=None,
        replaced_by="",
        reason="",
        contradicts=[],
    )


def delete_memory(memory: Memory) -> None:
    with writer.change(USER) as change:
        change.delete(memory)


def merge_memories(memories: Sequence[Memory], *, text: tuple[str, str] | None = None) -> ActionResult:
    """Replace memories with one new note, which takes over their conflicts and comes first in `changed`.

    `text` is its title and content. Without that, theirs are joined.
    """
    with audit.action(f"the merging of {memory_count(memories)}") as changes, writer.change(USER) as change:
        parts = sorted(map(writer.refreshed, dict.fromkeys(memories)), key=lambda each: (each.created, each.key))
        if len(parts) < 2 or len({each.project_id for each in parts}) > 1:
            raise MememError("Choose two or more memories of one project to merge.")
        if any(each.status == Status.DEPRECATED for each in parts):
            raise MememError("One of those is deprecated; restore it first if its text still holds.")
        if len({each.only_on_branch for each in parts}) > 1:
            raise MememError("Those do not hold on the same branches, so one note cannot stand for them.")
        if {each.content for each in parts} != {each.content for each in memories}:
            text = None  # it was worded from texts that have changed since
        whole = succession.merged(draft("", project=parts[0].project_id), list(map(with_passages, parts)), text)
        _check_storable(whole.content)
        rivals = distinct(rival for part in parts for rival in rivals_of(part) if rival not in parts)
        merged = _create(change, screening.cleaned(whole), parts, rivals, as_typed=whole.content)
    if merged.status == Status.HELD:
        message = f"The merged memory is held for review, so its parts are still as they were. {merged.reason}"
        return ActionResult(message, changes.id, [merged.id])
    message = f"Merged {memory_count(memories)} into {merged.short_id}. The parts are deprecated and point to it."
    result = ActionResult(message, changes.id, [merged.id, *(each.id for each in memories)])
    if merged.contradicts:
        result.warnings.append("It takes over a conflict with another memory; settle that in Review.")
    unguarded = {item for each in parts for item in (*each.commands, *each.paths)} - {*merged.commands, *merged.paths}
    if unguarded:
        result.warnings.append(f"It guards only what was guarded before, and not {', '.join(sorted(unguarded))}.")
    return result


def with_passages(memory: Memory) -> Note:
    """Return the memory's note with the private passages that only its file holds."""
    return replace(memory.as_note(), content=writer.note_in_file(memory).content)


def deprecate_memories(memories: Sequence[Memory]) -> ActionResult:
    return _apply(memories, deprecate_memory, noun="deprecation", done="Deprecated {}.", already="already deprecated")


def restore_memories(memories: Sequence[Memory]) -> ActionResult:
    result = _apply(memories, restore_memory, noun="restoring", done="Restored {}.", already="already active")
    for memory in _reloaded(memories):
        if memory.status == Status.ACTIVE and memory.contradicts:
            result.warnings.append(f"“{memory.title}” is in conflict with another memory; settle that in Review.")
    return result


def delete_memories(memories: Sequence[Memory]) -> ActionResult:
    done = "Moved {} to the vault's trash."
    return _apply(memories, delete_memory, noun="deletion", done=done, already="already gone")


def move_memories(memories: Sequence[Memory], project: str) -> ActionResult:
    move = partial(edit_memory, project=project)
    return _apply(memories, move, noun="moving", done="Moved {}.", already="already in that project")


def tag_memories(memories: Sequence[Memory], tags: Sequence[str]) -> ActionResult:
    tag = partial(tag_memory, tags=tags)
    return _apply(memories, tag, noun="tagging", done="Tagged {}.", already="already tagged so")


def pin_memories(memories: Sequence[Memory], *, on: bool = True) -> ActionResult:
    edit = partial(edit_memory, pinned=on)
    if not on:
        return _apply(memories, edit, noun="unpinning", done="Unpinned {}.", already="not pinned")
    result = _apply(memories, edit, noun="pinning", done="Pinned {}.", already="already pinned")
    return replace(result, warnings=_why_no_effect(memories))


def guard_memories(memories: Sequence[Memory], *, on: bool = True) -> ActionResult:
    edit = partial(edit_memory, guard=on)
    if not on:
        return _apply(memories, edit, noun="unguarding", done="Turned the guard off for {}.", already="not guarding")
    result = _apply(memories, edit, noun="guarding", done="Turned the guard on for {}.", already="already guarding")
    return replace(result, warnings=_why_no_effect(memories))


def memory_count(memories: Sequence[object]) -> str:
    """Say how many there are, as in "1 memory" or "2 memories"."""
    return f"{len(memories):,} memor{pluralize(len(memories), 'y,ies')}"


def _apply(
    memories: Sequence[Memory], action: Callable[[Memory], object], *, noun: str, done: str, already: str
) -> ActionResult:
    """Run an action on each memory, as one change set. One that cannot be changed does not stop the others.

    `noun` names the action in the history. `done` reports those that changed, and `already` those that did not.
    """
    result = ActionResult()
    memories = distinct(memories)
    whom = f"“{memories[0].title}”" if len(memories) == 1 else memory_count(memories)
    with audit.action(f"the {noun} of {whom}") as changes:
        for memory in memories:
            try:
                action(memory)
            except MememError as error:
                result.failures.append(f"“{memory.title}” was left as it is: {error}")
                continue
            if Event.objects.filter(memory_id=memory.id, change=changes.id).exists():
                result.changed.append(memory.id)
                result.change = changes.id
            else:
                result.unchanged.append(memory.id)
    result.message = done.format(memory_count(result.changed)) if result.changed else "Nothing changed."
    if result.unchanged:
        result.message += f" {memory_count(result.unchanged)} {pluralize(result.unchanged, 'was,were')} {already}."
    if result.failures:
        result.message += f" {memory_count(result.failures)} could not be changed."
    return result


def _why_no_effect(memories: Sequence[Memory]) -> list[str]:
    """Return a warning for each of these memories whose pin or guard cannot take effect."""
    warnings = []
    for memory in _reloaded(memories):
        if memory.status != Status.ACTIVE:
            warnings.append(f"“{memory.title}” is {memory.status}, so this has no effect until it is restored.")
        if screening.is_blind_guard(memory.as_note()):
            warnings.append(f"“{memory.title}”: {screening.BLIND_GUARD}.")
    return warnings


def _reloaded(memories: Sequence[Memory]) -> Iterable[Memory]:
    return Memory.objects.in_bulk([each.key for each in memories]).values()
