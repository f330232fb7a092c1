"""Settling one lesson: gather the facts, let `decide` choose a step, and write it to the vault."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from pathlib import PurePosixPath
from typing import Any

from django.db.models import F
from django.utils import timezone

from memories import services
from memories.curation import usage
from memories.curation.instruction_files import Line
from memories.errors import NotFoundError, UnreadableNoteError
from memories.models import Event, Memory, RepeatCause
from memories.notes.note import GENERAL, Note, SourceType, Status
from memories.safety.redaction import clean
from memories.search import bans, chains, neighbours
from memories.search.terms import keywords_in, share_within
from memories.vault import audit, erasures, succession, writer
from mining.lessons.decision import COVERED, FORGOTTEN, Claim, Ruling, SettlingStep, Speaker, decide
from mining.lessons.evidence import tidy_labels
from mining.lessons.extraction import NO_EVIDENCE, RULE_FROM_OUTPUT
from mining.sessions import origins

MAX_RELATED = 3
_EVIDENCE_KEYS = ("evidence", "said_by", "said_at", "source_session", "branch")
_AUTHORITY: dict[str, int] = {Speaker.USER: 1, Speaker.OUTPUT: -1}  # the agent is between them


@dataclass(frozen=True, kw_only=True)
class ResolvedVerdict(Ruling):
    """The model's verdict, with the memories that its labels stand for."""

    target: Memory | None = None  # as the model saw it
    title: str = ""
    content: str = ""
    related: list[Memory] = field(default_factory=list)
    also: list[Memory] = field(default_factory=list)  # more memories that it replaces
    overruled: list[Line] = field(default_factory=list)  # the lines of instruction files that it contradicts


def store_unjudged(change: writer.Change, note: Note) -> None:
    """Store a lesson that has no verdict yet, and guess at its conflicts until the model has looked."""
    if note.status == Status.HELD:
        change.create(note)
        return
    said = keywords_in(note.content)
    forgotten = [set(keywords_in(each.content)) for each in neighbours.nearest(note) if each.forgotten]
    if erasures.resembles_deleted(note) or any(share_within(said, words) >= 0.5 for words in forgotten):
        change.create(replace(note, status=Status.HELD.value, reason=FORGOTTEN))
        return
    rivals = {each.id: each for each in neighbours.rivals(note) if each.only_on_branch == note.only_on_branch}
    if rivals:
        note = replace(note, contradicts=list(rivals), reason=services.CONFLICT_REASON)
    memory = change.create(note, pending=True)
    for rival in rivals.values():
        change.link_conflict(memory, rival)


def if_unchanged(memory: Memory) -> Memory | None:
    """Return the memory as it is now, or None if the user edited or removed it while the model was thinking."""
    try:
        now = writer.refreshed(memory)
    except (NotFoundError, UnreadableNoteError):
        return None
    return now if now.fingerprint == memory.fingerprint else None


class Settlement:
    """Writes one judged lesson to the vault. It may be stored already, from before it could be judged."""

    def __init__(self, change: writer.Change, note: Note, judgement: ResolvedVerdict) -> None:
        self.change = change
        self.note = note
        self.judgement = judgement
        self.stored = Memory.objects.filter(id=note.id).first()

    def apply(self) -> None:
        seen = self.judgement.target
        if not seen:
            self._settle(None)
        elif target := if_unchanged(seen):
            self._settle(target)
        elif not self.stored:
            store_unjudged(self.change, self.note)
        for other in self.judgement.also:
            now = Memory.objects.active().filter(id=self.note.id).first()
            if now and other.status == Status.ACTIVE:
                Settlement(self.change, now.as_note(), replace(self.judgement, target=other, also=[])).apply()

    def _settle(self, target: Memory | None) -> None:
        if self.stored:
            lesson = _claim(self.stored)
        else:
            resembles_deleted = erasures.resembles_deleted(self.note)
            lesson = Claim(note=self.note, said=_last_stated(self.note), resembles_deleted=resembles_deleted)
        siblings = Memory.objects.filter(source_session=self.note.source_session).exclude(source_session="")
        lesson = replace(lesson, replacements=Memory.objects.filter(replaced_by__in=siblings.values("id")).count())
        decision = decide(lesson, _with_relations(target) if target else None, self.judgement)
        if decision.target:
            self._carry_out(decision.step, Memory.objects.get(id=decision.target), decision.reason)
        elif decision.step == SettlingStep.ASK:
            self._store(status=Status.HELD.value, reason=decision.reason)
        else:
            self._add(self.judgement.related)

    def _carry_out(self, step: SettlingStep, target: Memory, reason: str) -> None:
        match step:
            case SettlingStep.ADD:
                self._add([target, *self.judgement.related])
            case SettlingStep.FLAG:
                self._dispute(target, reason=reason)
            case SettlingStep.ASK:
                self._dispute(target, status=Status.HELD.value, reason=reason)
            case SettlingStep.TAKE_OVER_DISPUTE:
                is_the_users = self.stored and self.stored.by_human  # and then stays active while it waits
                status = Status.ACTIVE if is_the_users else Status.HELD
                successor = self._dispute(target, status=status.value, reason=reason)
                assert self.judgement.target
                corrected = writer.refreshed(self.judgement.target)
                self.change.deprecate(corrected, successor=successor, reason=self.judgement.reason)
            case SettlingStep.ASK_TO_MERGE:
                whole = self._merged(services.with_passages(target))
                held = self._dispute(
                    target, status=Status.HELD.value, reason=reason, title=whole.title, content=clean(whole.content)
                )
                self.change.update(held, content=whole.content, expected_hash=held.file_hash)  # with private passages
            case SettlingStep.REPLACE:
                # The lesson may have been judged beside a held note that waited to replace the target.
                retired = [target, *(each for each in services.rivals_of(target) if each == self.judgement.target)]
                successor = self._add([each for each in self.judgement.related if each not in retired])
                services.supersede(self.change, retired, successor, reason=reason)
            case SettlingStep.REPLACE_ON_MERGE:
                self._add(self.judgement.related, replaces_on_merge=_joined(self.note.replaces_on_merge, [target.id]))
            case SettlingStep.BE_OUTDATED if self.stored:
                self.change.deprecate(self.stored, successor=target, reason=reason)
            case SettlingStep.BE_OUTDATED:
                ended = timezone.localdate(_claim(target).said)
                self._store(status=Status.DEPRECATED.value, valid_to=ended, replaced_by=target.id, reason=reason)
            case _:
                self._fold_into(target, step)

    def _fold_into(self, target: Memory, step: SettlingStep) -> None:
        """Let the target stand for the lesson, with what it takes from it."""
        if step == SettlingStep.MERGE:
            fields = target.as_note().changes_to(self._merged(target.as_note()))
            for key in fields.keys() & {"tags", "cues", "errors", "commands", "paths"}:
                fields[key] = tidy_labels(fields[key])
            self.change.update(target, **fields, **self._newer_evidence(target))
        elif step == SettlingStep.CONFIRM:
            self._confirm(target)
        if self.stored:
            self.change.deprecate(self.stored, successor=target, reason=COVERED)

    def _dispute(self, rival: Memory, **fields: Any) -> Memory:
        memory = self._store(contradicts=_joined(self.note.contradicts, [rival.id]), **fields)
        self.change.link_conflict(memory, rival)
        return memory

    def _merged(self, target: Note) -> Note:
        title = " ".join(clean(self.judgement.title[:200]).split()) or target.title
        return succession.merged(target, [target, self.note], (title, self.judgement.content.strip()))

    def _confirm(self, target: Memory) -> None:
        """Record that the target was said again. Its date moves on, so an older contradiction, mined later, loses."""
        note, is_active = self.note, target.status == Status.ACTIVE
        if is_active and note.said_by == Speaker.USER and _session_id(note) not in ("", _session_id(target)):
            usage.count_repeat(target, _session_id(note), RepeatCause.SAID_AGAIN, at=note.said_at)
        if target.project_id != note.project:  # `general` takes no project's quote, cues or commands
            return
        if is_active and not target.by_human:
            self.change.update(target, **self._lacking_labels(target), **self._newer_evidence(target))
        elif target.reason in (NO_EVIDENCE, RULE_FROM_OUTPUT) and note.said_by in (Speaker.USER, Speaker.ASSISTANT):
            witness = _fields_of(note, ["kind", *_EVIDENCE_KEYS])
            self.change.update(target, status=Status.ACTIVE.value, reason="", **witness)
            Memory.objects.filter(id=target.id).update(pending=True)  # a held note was never judged

    def _lacking_labels(self, target: Memory) -> dict[str, Any]:
        # A guard's triggers are the user's to widen.
        offered = ["cues"] if target.guard else ["cues", "commands", "errors", "triggers_checked"]
        keys = [key for key in offered if not getattr(target, key)]
        if bans.is_checkable(self.note) and not bans.is_checkable(target.as_note()):
            keys += succession.RULE_KEYS
        return _fields_of(self.note, keys)

    def _newer_evidence(self, target: Memory) -> dict[str, Any]:
        is_weaker = _AUTHORITY.get(self.note.said_by, 0) < _AUTHORITY.get(target.said_by, 0)
        if is_weaker or _last_stated(self.note) <= _claim(target).said:
            return {}
        return _fields_of(self.note, _EVIDENCE_KEYS)

    def _add(self, related: list[Memory], **fields: Any) -> Memory:
        if self.stored and self.note.contradicts and self.note.reason:  # the guess that was made without the model
            self.change.unlink_conflicts(self.stored)
            fields |= {"contradicts": [], "reason": ""}
        # A link spells out a title, so none leads from `general` into a project.
        in_reach = Memory.objects.active().filter(project__in=[self.note.project, GENERAL])
        paths = dict(in_reach.filter(id__in=[each.id for each in related[:MAX_RELATED]]).values_list("id", "path"))
        fields["related"] = _joined(self.note.related, list(paths))
        fields["see_also"] = _joined(self.note.see_also, [f"[[{PurePosixPath(path).stem}]]" for path in paths.values()])
        return self._store(**fields)

    def _store(self, **fields: Any) -> Memory:
        if self.stored:
            return self.change.update(self.stored, **fields)
        return self.change.create(replace(self.note, **fields))


def _claim(memory: Memory) -> Claim:
    note = memory.as_note()
    said = _last_stated(note)
    if memory.by_human and memory.source_type != SourceType.IMPORT:
        # The file has only the day on which a person changed its text.
        events = Event.objects.filter(memory_id=memory.id, actor__in=[audit.USER, audit.VAULT])
        edits = events.filter(before__has_key="content", after__has_key="content")
        times = edits.exclude(before__content=F("after__content")).values_list("timestamp", flat=True)
        said = max(said, _start_of_day(note), *times)
    return Claim(note=note, said=said, by_human=memory.by_human)


def _with_relations(memory: Memory) -> Claim:
    """Return the memory's claim, with the note that has replaced it or against which it waits."""
    claim = _claim(memory)
    last_key = chains.last_versions().get(memory.key, memory.key)
    if last := Memory.objects.filter(key=last_key).exclude(key=memory.key).first():
        claim = replace(claim, successor=_claim(last))
    if rival := Memory.objects.named(memory.contradicts).filter(status=Status.ACTIVE).first():
        claim = replace(claim, challenged=_claim(rival))
    return claim


def _last_stated(note: Note) -> datetime:
    """Return when the note was last stated. A note from outside has only a day."""
    return note.said_at or _start_of_day(note)


def _start_of_day(note: Note) -> datetime:
    return timezone.make_aware(datetime.combine(note.updated, time()))


def _session_id(note: Note | Memory) -> str:
    """Return the whole id of the note's session if this machine knows it, and else what the note says."""
    session = origins.session_of(note)
    return session.id if session else note.source_session


def _fields_of(note: Note, keys: Iterable[str]) -> dict[str, Any]:
    return {key: getattr(note, key) for key in keys}


def _joined(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
