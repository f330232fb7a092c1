"""Settling one lesson: gather the facts, let `decide` choose a step, and write it to the vault."""

from dataclasses import dataclass, field, replace
from datetime import datetime, time
from pathlib import PurePosixPath
from typing import Any, TypedDict

from django.utils import timezone

from memories import services
from memories.curation import usage
from memories.curation.instruction_files import Line
from memories.errors import NotFoundError, UnreadableNoteError
from memories.models import Event, Memory, RepeatCause
from memories.notes.note import GENERAL, Note, SourceType, Status
from memories.safety.redaction import clean
from memories.search import bans, chains, neighbours
from memories.search.neighbours import nearest
from memories.search.terms import keywords_in, share_within
from memories.vault import audit, succession, tombstones, writer
from mining.lessons.decision import (
    COVERED,
    FORGOTTEN,
    WOULD_REPLACE,
    Candidate,
    DatedNote,
    Decision,
    Neighbour,
    Ruling,
    SettlingStep,
    Speaker,
    decide,
)
from mining.lessons.evidence import tidy_labels
from mining.lessons.extraction import NO_EVIDENCE, RULE_FROM_OUTPUT
from mining.sessions import origins

MAX_RELATED = 3


@dataclass(frozen=True, kw_only=True)
class ResolvedVerdict(Ruling):
    """The model's verdict, with the memories that its labels stand for."""

    target: Memory | None = None  # as the model saw it
    title: str = ""
    content: str = ""
    related: list[Memory] = field(default_factory=list)
    also: list[Memory] = field(default_factory=list)  # more memories that it replaces
    overruled: list[Line] = field(default_factory=list)  # the lines of instruction files that it contradicts


class _Evidence(TypedDict, total=False):
    evidence: str
    said_by: str
    said_at: datetime | None
    source_session: str
    branch: str


class Settlement:
    """Writes one lesson to the vault. `stored` is its row, if it was written before it could be judged."""

    def __init__(self, change: writer.Change, note: Note, stored: Memory | None = None) -> None:
        self.change = change
        self.note = note
        self.stored = stored

    def apply(self, judgement: ResolvedVerdict | None) -> None:
        if self.note.status == Status.HELD:
            self._store()
        elif judgement is None:
            self._add_unjudged()
        elif judgement.target is None:
            self._settle(None, judgement)
        elif target := _still_as_judged(judgement.target):
            self._settle(target, judgement)
            self._replace_the_rest(judgement)
        elif not self.stored:
            self._add_unjudged()

    def _replace_the_rest(self, judgement: ResolvedVerdict) -> None:
        for target in filter(None, map(_still_as_judged, judgement.also)):
            now = Memory.objects.active().filter(id=self.note.id).first()
            if now and target.status == Status.ACTIVE:
                Settlement(self.change, now.as_note(), now)._settle(target, judgement)

    def _settle(self, target: Memory | None, judgement: ResolvedVerdict) -> None:
        lesson = Candidate(
            note=self.note,
            said=_last_stated(self.stored or self.note),
            by_human=bool(self.stored and self.stored.by_human),
            resembles_deleted=not (target or self.stored) and tombstones.resembles(self.note),
            replacements=_replacements_by(self.note.source_session),
        )
        decision = decide(lesson, _neighbour(target) if target else None, judgement)
        if decision.step == SettlingStep.ADD:
            self._add(judgement.related)
        elif decision.step == SettlingStep.HOLD:
            self._store(status=Status.HELD.value, reason=decision.reason)
        else:
            self._carry_out(decision, Memory.objects.get(id=decision.target), judgement)

    def _carry_out(self, decision: Decision, target: Memory, judgement: ResolvedVerdict) -> None:
        match decision.step:
            case SettlingStep.ADD_BESIDE:
                self._add([target, *judgement.related])
            case SettlingStep.ASK | SettlingStep.FLAG | SettlingStep.ASK_TO_MERGE:
                self._ask_user(decision, target, judgement)
            case SettlingStep.TAKE_OVER_DISPUTE:
                successor = self._dispute(services.rivals_of(target)[0], Status.HELD, target.reason)
                self.change.deprecate(target, successor=successor, reason=decision.reason)
            case SettlingStep.REPLACE:
                self._replace(target, judgement, decision.reason)
            case SettlingStep.REPLACE_ON_MERGE:
                self._add(judgement.related, replaces_on_merge=_joined(self.note.replaces_on_merge, [target.id]))
            case SettlingStep.BE_OUTDATED:
                self._be_outdated_by(target, decision.reason)
            case SettlingStep.MERGE:
                self._merge(target, judgement)
            case SettlingStep.CONFIRM:
                self._confirm(target)
            case SettlingStep.DROP:
                self._yield_to(target)

    def _replace(self, target: Memory, judgement: ResolvedVerdict, reason: str) -> None:
        """Retire the target, and the note that waited to replace it, if the lesson was judged beside that."""
        retired = list(
            dict.fromkeys([target, *(each for each in services.rivals_of(target) if each == judgement.target)])
        )
        successor = self._add([each for each in judgement.related if each not in retired])
        services.supersede(self.change, retired, successor, reason=reason)

    def _ask_user(self, decision: Decision, target: Memory, judgement: ResolvedVerdict) -> None:
        if decision.step == SettlingStep.ASK_TO_MERGE:
            whole = self._merged(services.with_passages(target), judgement)
            held = self._dispute(target, Status.HELD, decision.reason, title=whole.title, content=clean(whole.content))
            self.change.update(held, content=whole.content, expected_hash=held.file_hash)  # with its private passages
        else:
            self._dispute(target, Status.ACTIVE if decision.step == SettlingStep.FLAG else Status.HELD, decision.reason)

    def _dispute(self, rival: Memory, status: Status, reason: str, **fields: Any) -> Memory:
        rivals = _joined(self.note.contradicts, [rival.id])
        memory = self._store(status=status.value, reason=reason, contradicts=rivals, **fields)
        self.change.link_conflict(memory, rival)
        return memory

    def _be_outdated_by(self, target: Memory, reason: str) -> None:
        if self.stored:
            self.change.deprecate(self.stored, successor=target, reason=reason)
        else:
            ended = timezone.localdate(_last_stated(target))
            self._store(status=Status.DEPRECATED.value, valid_to=ended, replaced_by=target.id, reason=reason)

    def _merged(self, target: Note, judgement: ResolvedVerdict) -> Note:
        title = " ".join(clean(judgement.title[:200]).split()) or target.title
        return succession.merged(target, [target, self.note], (title, judgement.content.strip()))

    def _merge(self, target: Memory, judgement: ResolvedVerdict) -> None:
        fields = target.as_note().changes_to(self._merged(target.as_note(), judgement))
        for key in fields.keys() & {"tags", "cues", "errors", "commands", "paths"}:
            fields[key] = tidy_labels(fields[key])
        self.change.update(target, **fields, **self._newer_evidence(target))
        self._yield_to(target)

    def _confirm(self, target: Memory) -> None:
        """Record that the target was said again. Its date moves on, so an older contradiction, mined later, loses."""
        self._count_repeat(target)
        if target.project_id != self.note.project:  # `general` takes no project's quote, cues or commands
            self._yield_to(target)
            return
        lacked_a_witness = target.status == Status.HELD and target.reason in (NO_EVIDENCE, RULE_FROM_OUTPUT)
        if lacked_a_witness and self.note.said_by in (Speaker.USER, Speaker.ASSISTANT):
            self.change.update(
                target, status=Status.ACTIVE.value, reason="", kind=self.note.kind, **_evidence_of(self.note)
            )
            Memory.objects.filter(id=target.id).update(pending=True)  # a held note was never judged
        elif target.status == Status.ACTIVE and not target.by_human:
            self._fill_in(target)
        self._yield_to(target)

    def _count_repeat(self, target: Memory) -> None:
        if target.status == Status.ACTIVE and self.note.said_by == Speaker.USER:
            session = _session_id(self.note)
            if session not in ("", _session_id(target)):
                usage.count_repeat(target, session, RepeatCause.SAID_AGAIN, at=self.note.said_at)

    def _fill_in(self, target: Memory) -> None:
        """Give the target the lesson's newer evidence, and the labels that it lacks."""
        triggers = target if target.guard else self.note  # a guard's commands are the user's to widen
        rule_keys: dict[str, Any] = {"commands": target.commands or triggers.commands}
        if bans.is_checkable(self.note) and not bans.is_checkable(target.as_note()):
            rule_keys = {key: getattr(self.note, key) for key in succession.RULE_KEYS}
        self.change.update(
            target,
            **rule_keys,
            cues=target.cues or self.note.cues,
            errors=target.errors or triggers.errors,
            triggers_checked=target.triggers_checked or triggers.triggers_checked,
            **self._newer_evidence(target),
        )

    def _newer_evidence(self, target: Memory) -> _Evidence:
        if _authority(self.note) < _authority(target) or _last_stated(self.note) <= _last_stated(target):
            return {}
        return _evidence_of(self.note)

    def _yield_to(self, target: Memory) -> None:
        """Retire the lesson in favour of the target, if the lesson is stored already."""
        if self.stored:
            self.change.deprecate(self.stored, successor=target, reason=COVERED)

    def _add(self, related: list[Memory], **fields: Any) -> Memory:
        if self.stored and self.note.contradicts and self.note.reason:  # the guess that was made without the model
            self.change.unlink_conflicts(self.stored)
            fields |= {"contradicts": [], "reason": ""}
        # A link spells out a title, so none leads from `general` into a project.
        in_reach = [each for each in dict.fromkeys(related) if each.project_id in (self.note.project, GENERAL)]
        links = [each for each in in_reach if each.status == Status.ACTIVE][:MAX_RELATED]
        fields["related"] = _joined(self.note.related, [each.id for each in links])
        fields["see_also"] = _joined(self.note.see_also, [_wiki_link(each) for each in links])
        return self._store(**fields)

    def _add_unjudged(self) -> None:
        """Store a lesson that has no verdict yet, and guess at its conflicts until the model has looked."""
        if tombstones.resembles(self.note) or _resembles_forgotten(self.note):
            self._store(status=Status.HELD.value, reason=FORGOTTEN)
            return
        note = self.note
        rivals = [each for each in neighbours.rivals(note) if each.only_on_branch == note.only_on_branch]
        if rivals:
            note = replace(note, contradicts=[each.id for each in rivals], reason=services.CONFLICT_REASON)
        memory = self.change.create(note, pending=True)
        for rival in rivals:
            self.change.link_conflict(memory, rival)

    def _store(self, **fields: Any) -> Memory:
        if self.stored:
            return self.change.update(self.stored, **fields)
        return self.change.create(replace(self.note, **fields))


def _neighbour(memory: Memory) -> Neighbour:
    last = Memory.objects.filter(key=chains.last_versions().get(memory.key, memory.key)).exclude(key=memory.key).first()
    rivals = services.rivals_of(memory)
    waits_for = [each for each in rivals if memory.reason.startswith(WOULD_REPLACE) and each.status == Status.ACTIVE]
    return Neighbour(
        note=memory.as_note(),
        said=_last_stated(memory),
        by_human=memory.by_human,
        successor=_dated(last) if last else None,
        in_dispute=bool(rivals),
        challenged=_dated(waits_for[0]) if waits_for else None,
    )


def _dated(memory: Memory) -> DatedNote:
    return DatedNote(note=memory.as_note(), said=_last_stated(memory), by_human=memory.by_human)


def _replacements_by(session: str) -> int:
    if not session:
        return 0
    return Memory.objects.filter(replaced_by__in=Memory.objects.filter(source_session=session).values("id")).count()


def _session_id(note: Note | Memory) -> str:
    """Return the whole id of the note's session if this machine knows it, and else what the note says."""
    session = origins.session_of(note)
    return session.id if session else note.source_session


def _resembles_forgotten(note: Note) -> bool:
    said = keywords_in(note.content)
    return any(each.forgotten and share_within(said, set(keywords_in(each.content))) >= 0.5 for each in nearest(note))


def _still_as_judged(target: Memory) -> Memory | None:
    """Return the target as it is now, or None if the user edited or removed it while the model was thinking."""
    try:
        now = writer.refreshed(target)
    except (NotFoundError, UnreadableNoteError):
        return None
    return now if now.fingerprint == target.fingerprint else None


def _last_stated(note: Note | Memory) -> datetime:
    """Return when the note was last stated. A note from outside has only a day."""
    day = timezone.make_aware(datetime.combine(note.updated, time()))
    if isinstance(note, Memory) and note.by_human and note.source_type != SourceType.IMPORT:
        return max(note.said_at or day, day, *_times_edited(note))
    return note.said_at or day


def _times_edited(memory: Memory) -> list[datetime]:
    """Return when a person changed the note's text. Its file has only the day."""
    events = Event.objects.filter(memory_id=memory.id, actor__in=[audit.USER, audit.VAULT])
    return [
        each.timestamp
        for each in events
        if each.before and each.after and each.before["content"] != each.after["content"]
    ]


def _authority(note: Note | Memory) -> int:
    """Rank the note's speaker: the user above the agent, and the agent above a command's output."""
    ranks: dict[str, int] = {Speaker.USER: 2, Speaker.OUTPUT: 0}
    return ranks.get(note.said_by, 1)


def _evidence_of(note: Note) -> _Evidence:
    return _Evidence(
        evidence=note.evidence,
        said_by=note.said_by,
        said_at=note.said_at,
        source_session=note.source_session,
        branch=note.branch,
    )


def _joined(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def _wiki_link(memory: Memory) -> str:
    return f"[[{PurePosixPath(memory.path).stem}]]"
