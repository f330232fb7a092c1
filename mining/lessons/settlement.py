"""Acting on the model's judgement of one note. The model proposes; the rules here decide."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from pathlib import PurePosixPath
from typing import Any

from django.utils import timezone

from memories import queries, review, services
from memories.errors import NotFoundError, UnreadableNoteError
from memories.models import Memory
from memories.note import GENERAL, Note, Source, Status
from memories.search import contradictions
from memories.search.commonness import share_within, telling
from memories.search.neighbours import neighbours
from memories.storage import screening, tombstones, writer
from mining.lessons.extraction import NO_EVIDENCE, short_list

MAX_REPLACEMENTS = 5  # by one session, before the user is asked
MAX_RELATED = 3
_EVIDENCE = ("evidence", "said_by", "said_at", "source_session", "branch")
_COVERED = "Another memory covers it."
_FORGOTTEN = "It resembles a memory that you had memem forget."


@dataclass(frozen=True)
class Judgement:
    action: str  # add, merge, replace, known or conflict
    target: Memory | None = None  # as the model saw it
    title: str = ""
    content: str = ""
    related: list[Memory] = field(default_factory=list)
    reason: str = ""
    also: list[Memory] = field(default_factory=list)  # more memories that it replaces


class Settlement:
    """`stored` is the note's row if it was written before it could be judged."""

    def __init__(self, change: writer.Change, note: Note, stored: Memory | None = None) -> None:
        self.change, self.note, self.stored = change, note, stored
        self.by_human = bool(stored and stored.by_human)

    def apply(self, judgement: Judgement | None) -> None:
        if self.note.status == Status.HELD:
            self.change.create(self.note)
        elif not (self.stored or (judgement and judgement.target)) and tombstones.resembles(self.note):
            self._keep(status=Status.HELD.value, reason=_FORGOTTEN)
        elif not judgement:
            self._add_unjudged()
        elif not judgement.target:
            self._add(judgement.related)
        elif target := _still_as_judged(judgement.target):
            self._meet(target, judgement)
            self._replace_the_rest(judgement)
        elif not self.stored:
            self._add_unjudged()

    def _replace_the_rest(self, judgement: Judgement) -> None:
        for target in filter(None, map(_still_as_judged, judgement.also)):
            if (now := Memory.objects.active().filter(id=self.note.id).first()) and target.status == Status.ACTIVE:
                Settlement(self.change, now.as_note(), now)._replace(target, judgement)

    def _meet(self, target: Memory, judgement: Judgement) -> None:
        agrees = judgement.action in ("known", "merge")
        is_wider = self.note.project == GENERAL != target.project
        if target.status == Status.DEPRECATED:
            self._meet_retired(target, judgement, agrees)
        elif judgement.action == "conflict":
            self._ask_user(target, f"It may contradict another memory. {judgement.reason}")
        elif not agrees:
            self._replace(target, judgement)
        elif self.by_human or is_wider or (target.status == Status.HELD and judgement.action == "merge"):
            self._add([target, *judgement.related])
        elif judgement.action == "merge":
            self._merge(target, judgement)
        else:
            self._confirm(target)

    def _meet_retired(self, target: Memory, judgement: Judgement, agrees: bool) -> None:
        successor = queries.live_successor(target)
        if successor and self.stored == successor:
            self._add(judgement.related)
        elif agrees and successor and self._is_users_later_word(successor) and _disagree(target, successor):
            self._replace(successor, judgement)  # the user has gone back to the earlier choice
        elif agrees and not self.by_human:
            self._yield_to(successor or target)
        elif successor and not agrees and not self._is_beside(successor):
            self._ask_user(successor, "It contradicts a memory that has been replaced since.")
        elif target.forgotten and judgement.action == "conflict" and not self.by_human:
            self._keep(status=Status.HELD.value, reason=_FORGOTTEN)
        else:
            self._add(judgement.related)

    def _is_users_later_word(self, other: Memory) -> bool:
        """Claude may only be repeating a memory that has been corrected since."""
        return self.note.said_by != "assistant" and _said(self.note) > _said(other)

    def _is_beside(self, other: Memory) -> bool:
        """Two lessons of one session may each replace a part of one memory."""
        same_session = self.note.source_session and self.note.source_session == other.source_session
        return bool(same_session) and not contradictions.looks_contradictory(other.content, self.note.content)

    def _replace(self, target: Memory, judgement: Judgement) -> None:
        if _said(self.note) < _said(target) and target.status == Status.ACTIVE:
            self._be_outdated_by(target)
        elif target.status == Status.HELD and not target.by_human and (rivals := review.rivals_of(target)):
            # It takes over the dispute.
            self._ask_user(rivals[0], target.reason)
            self.change.deprecate(target, successor=Memory.objects.get(id=self.note.id), reason=judgement.reason)
        elif reason := self._why_not_replace(target):
            self._ask_user(target, f"{reason} {judgement.reason}")
        else:
            successor = self._add([each for each in judgement.related if each != target])
            self.change.deprecate(target, successor=successor, reason=judgement.reason)

    def _why_not_replace(self, target: Memory) -> str:
        if target.by_human:
            return "It would replace a note that you wrote or edited."
        if target.project == GENERAL != self.note.project:
            return "It would replace a memory that applies to every project."
        from_session = Memory.objects.filter(source_session=self.note.source_session).values("id")
        replaced = Memory.objects.filter(replaced_by__in=from_session)
        if self.note.source_session and replaced.count() >= MAX_REPLACEMENTS:
            return f"Its session has already replaced {MAX_REPLACEMENTS} memories."
        return ""

    def _be_outdated_by(self, target: Memory) -> None:
        reason = "Something said later contradicts it."
        if self.by_human:
            self._ask_user(target, reason)
        elif self.stored:
            self.change.deprecate(self.stored, successor=target, reason=reason)
        else:
            ended = timezone.localdate(_said(target))
            self._keep(status=Status.DEPRECATED.value, valid_to=ended, replaced_by=target.id, reason=reason)

    def _merge(self, target: Memory, judgement: Judgement) -> None:
        text: dict[str, Any] = {
            "title": " ".join(judgement.title.split())[:200] or target.title,
            "content": judgement.content.strip(),
        }
        if target.project == GENERAL != self.note.project or screening.objection(replace(self.note, **text)):
            self._add([target])
        elif target.by_human:
            self.note = replace(self.note, **text)
            self._ask_user(target, "It would extend a note that you wrote or edited.", **text)
        else:
            lists: dict[str, Any] = {
                key: short_list(getattr(target, key) + getattr(self.note, key)) for key in ("tags", "cues", "paths")
            }
            importance = max(target.importance, self.note.importance)
            self.change.update(target, **text, **lists, **self._newer_evidence(target), importance=importance)
            self._yield_to(target)

    def _confirm(self, target: Memory) -> None:
        """A repeat moves the date on, so that an older contradiction, mined later, loses."""
        if target.status == Status.HELD and target.reason == NO_EVIDENCE and self.note.said_by:
            evidence = {key: getattr(self.note, key) for key in _EVIDENCE}
            self.change.update(target, status=Status.ACTIVE.value, reason="", **evidence)
            Memory.objects.filter(id=target.id).update(pending=True)  # a held note was never judged
        elif not target.by_human and target.status == Status.ACTIVE:
            cues = target.cues or self.note.cues
            self.change.update(target, cues=cues, **self._newer_evidence(target))
        self._yield_to(target)

    def _newer_evidence(self, target: Memory) -> dict[str, Any]:
        stronger = self.note.said_by == "user" or target.said_by != "user"
        return (
            {key: getattr(self.note, key) for key in _EVIDENCE} if stronger and _said(self.note) > _said(target) else {}
        )

    def _yield_to(self, target: Memory) -> None:
        if self.stored:
            self.change.deprecate(self.stored, successor=target, reason=_COVERED)

    def _ask_user(self, target: Memory, reason: str, **fields: Any) -> None:
        """What the user saved stays active while it waits; what was mined does not."""
        status = Status.ACTIVE if self.by_human else Status.HELD
        rivals = list(dict.fromkeys([*self.note.contradicts, target.id]))
        memory = self._keep(status=status.value, reason=reason.strip(), contradicts=rivals, **fields)
        self.change.link_conflict(memory, target)

    def _add(self, related: list[Memory]) -> Memory:
        fields: dict[str, Any] = {}
        if self.stored and self.note.contradicts and self.note.reason:  # the guess that was made without the model
            self.change.unlink_conflicts(self.stored)
            fields = {"contradicts": [], "reason": ""}
        links = [each for each in dict.fromkeys(related) if each.status == Status.ACTIVE][:MAX_RELATED]
        fields["related"] = list(dict.fromkeys([*self.note.related, *(each.id for each in links)]))
        fields["see_also"] = list(dict.fromkeys([*self.note.see_also, *map(_wiki_link, links)]))
        return self._keep(**fields)

    def _add_unjudged(self) -> None:
        near, said = neighbours(self.note), telling(self.note.content)
        if any(each.forgotten and share_within(said, set(telling(each.content))) >= 0.5 for each in near):
            self._keep(status=Status.HELD.value, reason=_FORGOTTEN)
            return
        rivals = contradictions.rivals(self.note)
        flags: dict[str, Any] = (
            {"contradicts": [each.id for each in rivals], "reason": services.CONFLICT_REASON} if rivals else {}
        )
        memory = self.change.create(replace(self.note, **flags), pending=True)
        for rival in rivals:
            self.change.link_conflict(memory, rival)

    def _keep(self, **fields: Any) -> Memory:
        if self.stored:
            return self.change.update(self.stored, **fields)
        return self.change.create(replace(self.note, **fields))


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


def _disagree(retired: Memory, successor: Memory) -> bool:
    """Whether it was retired as wrong, and not merely folded into its successor."""
    is_part = re.search(rf"(?m)(?:^|[.!?] |[。！？]){re.escape(retired.content)}(?!\w|\.\d)", successor.content)
    return retired.reason != _COVERED and not is_part


def _wiki_link(memory: Memory) -> str:
    return f"[[{PurePosixPath(memory.path).stem}]]"
