"""Settling one lesson: gather the facts, let `decide` choose a step, and write it to the vault."""

from dataclasses import dataclass, field, replace
from datetime import datetime, time
from pathlib import PurePosixPath
from typing import Any

from django.utils import timezone

from memories import services
from memories.curation import usage
from memories.errors import NotFoundError, UnreadableNoteError
from memories.models import Memory, RepeatCause
from memories.note import Note, Source, Status
from memories.safety.injection import steering
from memories.safety.redaction import clean
from memories.search import chains, contradictions
from memories.search.commonness import share_within, telling
from memories.search.neighbours import neighbours
from memories.storage import tombstones, writer
from mining.conversations import origins
from mining.lessons import merging
from mining.lessons.decision import (
    COVERED,
    FORGOTTEN,
    Action,
    Candidate,
    Claim,
    Decision,
    Neighbour,
    Ruling,
    Speaker,
    Step,
    decide,
)
from mining.lessons.drafting import NO_EVIDENCE, RULE_FROM_OUTPUT
from mining.lessons.labels import short_list

MAX_RELATED = 3
_EVIDENCE = ("evidence", "said_by", "said_at", "source_session", "branch")
_LABELS = ("tags", "cues", "paths", "commands", "errors")


@dataclass(frozen=True)
class Judgement:
    """A verdict, with the memories that its labels stand for."""

    action: str  # an Action
    target: Memory | None = None  # as the model saw it
    title: str = ""
    content: str = ""
    related: list[Memory] = field(default_factory=list)
    reason: str = ""
    also: list[Memory] = field(default_factory=list)  # more memories that it replaces


class Settlement:
    """`stored` is the note's row if it was written before it could be judged."""

    def __init__(self, change: writer.Change, note: Note, stored: Memory | None = None) -> None:
        self.change = change
        self.note = note
        self.stored = stored

    def apply(self, judgement: Judgement | None) -> None:
        if self.note.status == Status.HELD:
            self._keep()
        elif judgement is None:
            self._add_unjudged()
        elif judgement.target is None:
            self._settle(None, judgement)
        elif target := _still_as_judged(judgement.target):
            self._settle(target, judgement)
            self._replace_the_rest(judgement)
        elif not self.stored:
            self._add_unjudged()

    def _replace_the_rest(self, judgement: Judgement) -> None:
        for target in filter(None, map(_still_as_judged, judgement.also)):
            now = Memory.objects.active().filter(id=self.note.id).first()
            if now and target.status == Status.ACTIVE:
                Settlement(self.change, now.as_note(), now)._settle(target, judgement)

    def _settle(self, target: Memory | None, judgement: Judgement) -> None:
        lesson = Candidate(
            note=self.note,
            said=_said(self.stored or self.note),
            by_human=bool(self.stored and self.stored.by_human),
            resembles_deleted=not (target or self.stored) and tombstones.resembles(self.note),
            replacements=_replacements_by(self.note.source_session),
        )
        ruling = Ruling(Action(judgement.action), judgement.reason, self._can_merge(target, judgement))
        decision = decide(lesson, _neighbour(target) if target else None, ruling)
        if decision.step == Step.ADD:
            self._add(judgement.related)
        elif decision.step == Step.HOLD:
            self._keep(status=Status.HELD.value, reason=decision.reason)
        else:
            self._carry_out(decision, Memory.objects.get(id=decision.target), judgement)

    def _carry_out(self, decision: Decision, target: Memory, judgement: Judgement) -> None:
        match decision.step:
            case Step.ADD_BESIDE:
                self._add([target, *judgement.related])
            case Step.ASK | Step.FLAG | Step.ASK_TO_MERGE:
                self._ask_user(decision, target, judgement)
            case Step.TAKE_OVER_DISPUTE:
                successor = self._dispute(services.rivals_of(target)[0], Status.HELD, target.reason)
                self.change.deprecate(target, successor=successor, reason=decision.reason)
            case Step.REPLACE:
                successor = self._add([each for each in judgement.related if each != target])
                self.change.deprecate(target, successor=successor, reason=decision.reason)
            case Step.REPLACE_ON_MERGE:
                self._add(judgement.related, replaces_on_merge=_joined(self.note.replaces_on_merge, [target.id]))
            case Step.BE_OUTDATED:
                self._be_outdated_by(target, decision.reason)
            case Step.MERGE:
                self._merge(target, judgement)
            case Step.CONFIRM:
                self._confirm(target)
            case Step.DROP:
                self._yield_to(target)

    def _can_merge(self, target: Memory | None, judgement: Judgement) -> bool:
        if not target or judgement.action != Action.MERGE or steering(judgement.title[:200]):
            return False
        return merging.is_sound(judgement.content, [target.content, self.note.content])

    def _ask_user(self, decision: Decision, target: Memory, judgement: Judgement) -> None:
        status = Status.ACTIVE if decision.step == Step.FLAG else Status.HELD
        text = _merged_text(target, judgement) if decision.step == Step.ASK_TO_MERGE else {}
        self._dispute(target, status, decision.reason, **text)

    def _dispute(self, rival: Memory, status: Status, reason: str, **fields: Any) -> Memory:
        rivals = _joined(self.note.contradicts, [rival.id])
        memory = self._keep(status=status.value, reason=reason, contradicts=rivals, **fields)
        self.change.link_conflict(memory, rival)
        return memory

    def _be_outdated_by(self, target: Memory, reason: str) -> None:
        if self.stored:
            self.change.deprecate(self.stored, successor=target, reason=reason)
        else:
            ended = timezone.localdate(_said(target))
            self._keep(status=Status.DEPRECATED.value, valid_to=ended, replaced_by=target.id, reason=reason)

    def _merge(self, target: Memory, judgement: Judgement) -> None:
        fields = _merged_text(target, judgement) | self._newer_evidence(target)
        for key in _LABELS:
            fields[key] = short_list(getattr(target, key) + getattr(self.note, key))
        self.change.update(target, importance=max(target.importance, self.note.importance), **fields)
        self._yield_to(target)

    def _confirm(self, target: Memory) -> None:
        """A repeat moves the date on, so that an older contradiction, mined later, loses."""
        self._count_repeat(target)
        lacked_a_witness = target.status == Status.HELD and target.reason in (NO_EVIDENCE, RULE_FROM_OUTPUT)
        if lacked_a_witness and self.note.said_by in (Speaker.USER, Speaker.ASSISTANT):
            evidence = {key: getattr(self.note, key) for key in (*_EVIDENCE, "kind")}
            self.change.update(target, status=Status.ACTIVE.value, reason="", **evidence)
            Memory.objects.filter(id=target.id).update(pending=True)  # a held note was never judged
        elif target.status == Status.ACTIVE and not target.by_human:
            self.change.update(target, **self._missing_labels(target), **self._newer_evidence(target))
        self._yield_to(target)

    def _count_repeat(self, target: Memory) -> None:
        if target.status == Status.ACTIVE and self.note.said_by == Speaker.USER:
            session = _session_id(self.note)
            if session not in ("", _session_id(target)):
                usage.count_repeat(target, session, RepeatCause.SAID_AGAIN, at=self.note.said_at)

    def _missing_labels(self, target: Memory) -> dict[str, Any]:
        """A guard's commands are the user's to widen."""
        keys = ("cues",) if target.guard else ("cues", "commands", "errors", "triggers_checked")
        return {key: getattr(target, key) or getattr(self.note, key) for key in keys}

    def _newer_evidence(self, target: Memory) -> dict[str, Any]:
        if _authority(self.note) < _authority(target) or _said(self.note) <= _said(target):
            return {}
        return {key: getattr(self.note, key) for key in _EVIDENCE}

    def _yield_to(self, target: Memory) -> None:
        if self.stored:
            self.change.deprecate(self.stored, successor=target, reason=COVERED)

    def _add(self, related: list[Memory], **fields: Any) -> Memory:
        if self.stored and self.note.contradicts and self.note.reason:  # the guess that was made without the model
            self.change.unlink_conflicts(self.stored)
            fields |= {"contradicts": [], "reason": ""}
        links = [each for each in dict.fromkeys(related) if each.status == Status.ACTIVE][:MAX_RELATED]
        fields["related"] = _joined(self.note.related, [each.id for each in links])
        fields["see_also"] = _joined(self.note.see_also, [_wiki_link(each) for each in links])
        return self._keep(**fields)

    def _add_unjudged(self) -> None:
        """With no verdict, a guess stands in until the model has looked."""
        if tombstones.resembles(self.note) or _resembles_forgotten(self.note):
            self._keep(status=Status.HELD.value, reason=FORGOTTEN)
            return
        note = self.note
        rivals = [each for each in contradictions.rivals(note) if each.only_on_branch == note.only_on_branch]
        if rivals:
            note = replace(note, contradicts=[each.id for each in rivals], reason=services.CONFLICT_REASON)
        memory = self.change.create(note, pending=True)
        for rival in rivals:
            self.change.link_conflict(memory, rival)

    def _keep(self, **fields: Any) -> Memory:
        if self.stored:
            return self.change.update(self.stored, **fields)
        return self.change.create(replace(self.note, **fields))


def _neighbour(memory: Memory) -> Neighbour:
    last = Memory.objects.filter(key=chains.last_versions().get(memory.key, memory.key)).exclude(key=memory.key).first()
    return Neighbour(
        note=memory.as_note(),
        said=_said(memory),
        by_human=memory.by_human,
        successor=Claim(note=last.as_note(), said=_said(last), by_human=last.by_human) if last else None,
        in_dispute=bool(services.rivals_of(memory)),
    )


def _replacements_by(session: str) -> int:
    if not session:
        return 0
    return Memory.objects.filter(replaced_by__in=Memory.objects.filter(source_session=session).values("id")).count()


def _session_id(note: Note | Memory) -> str:
    """The whole id if this machine knows the session, and else what the note says."""
    session = origins.session_of(note)
    return session.id if session else note.source_session


def _resembles_forgotten(note: Note) -> bool:
    said = telling(note.content)
    return any(each.forgotten and share_within(said, set(telling(each.content))) >= 0.5 for each in neighbours(note))


def _still_as_judged(target: Memory) -> Memory | None:
    """The user may have edited or removed it while the model was thinking."""
    try:
        now = writer.refreshed(target)
    except (NotFoundError, UnreadableNoteError):
        return None
    return now if now.fingerprint == target.fingerprint else None


def _said(note: Note | Memory) -> datetime:
    """When it was last stated. A note from outside has only a day."""
    day = timezone.make_aware(datetime.combine(note.updated, time()))
    if isinstance(note, Memory) and note.by_human and note.source_type != Source.IMPORT:
        return max(note.said_at or day, day)
    return note.said_at or day


def _authority(note: Note | Memory) -> int:
    """The user's word outranks the agent's, and that outranks a command's output."""
    ranks: dict[str, int] = {Speaker.USER: 2, Speaker.OUTPUT: 0}
    return ranks.get(note.said_by, 1)


def _merged_text(target: Memory, judgement: Judgement) -> dict[str, Any]:
    title = " ".join(clean(judgement.title[:200]).split())
    return {"title": title or target.title, "content": judgement.content.strip()}


def _joined(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def _wiki_link(memory: Memory) -> str:
    return f"[[{PurePosixPath(memory.path).stem}]]"
