"""Who reads a command's output. An agent may not read a note that tries to steer it, nor another route's text."""

import os
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from django.db.models import Q

from memories.errors import NotFoundError
from memories.exchange.syncing import catch_up
from memories.models import Event, Memory, NoteFile
from memories.notes.note import Status
from memories.safety.injection import injection_reason, revealed
from memories.vault import screening
from mining.environment import LAUNCHED
from mining.llm.asker import THE_USER, Asker
from mining.llm.routing import ANY_GEMINI_SESSION
from mining.models import Session, State

HIDDEN = "(hidden from the agent)"
_SET_BY_AGENTS = ("CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI")
_SHORTEST_HIDDEN = 8  # a shorter text, such as a tag, is in honest lines too


class Audience:
    def __init__(self) -> None:
        # An editor's terminal may have the variable too, and there a person reads.
        self.is_agent = any(map(os.environ.get, _SET_BY_AGENTS)) and not sys.stdout.isatty()
        self.asker = THE_USER
        if self.is_agent:
            session = os.environ.get("CLAUDE_CODE_SESSION_ID") or os.environ.get("CODEX_THREAD_ID", "")
            self.asker = Asker(str(Path.cwd()), ANY_GEMINI_SESSION if os.environ.get("GEMINI_CLI") else session)
            # The user did not run it, so its environment must not pass for the route of sessions that no hook saw.
            os.environ.setdefault(LAUNCHED, "")

    def admit(self, arguments: dict[str, Any]) -> None:
        """Refuse an agent any command whose arguments name a project, note, change or session of another route."""
        if not self.is_agent:
            return
        for name in ("project", "old", "new"):
            if project := arguments.get(name):
                self.asker.check_project(project)
        for id in [arguments.get("id"), arguments.get("change"), arguments.get("session"), *arguments.get("ids", ())]:
            if id and not self._may_know(id.strip("[] ")):
                raise NotFoundError(f"{id[:8]} belongs to another route. The user can run this in a terminal.")

    def _may_know(self, id: str) -> bool:
        catch_up()
        events = Event.objects.filter(Q(memory_id__startswith=id) | Q(change__startswith=id))
        sessions = Session.objects.filter(id__startswith=id).values_list("project", "id")
        return (
            all(map(self.asker.may_see, Memory.objects.named([id])))
            # A step of no project, such as the settling of a proposal, goes with the notes that it changed, if any.
            and all(map(self.may_see_event, events.exclude(project="") or events))
            and all(self.asker.may_read(project, session) for project, session in sessions)
        )

    def may_see_event(self, event: Event) -> bool:
        notes = Memory.objects.filter(id=event.memory_id)
        return self.asker.may_enter(event.project_id) and all(map(self.asker.may_see, notes))

    def may_see_note(self, memory: Memory) -> bool:
        return not self.is_agent or (self.asker.may_see(memory) and not screening.objection(memory.as_note()))

    def screened(self, text: str) -> str:
        """Return the text without the words of any note that steers, and without another route's names."""
        for line in self._hidden_lines if self.is_agent else ():
            text = text.replace(line, HIDDEN)
        return text

    @cached_property
    def _hidden_lines(self) -> list[str]:
        # `status`, `doctor` and `sync` name the files that have a problem, and a file's name tells its note's title.
        troubled = Memory.objects.filter(path__in=NoteFile.objects.filter(problem__gt="").values("path"))
        texts = [Path(each.path).name for each in troubled if not self.asker.may_see(each)]
        # The miner's health names the session that waits, with its project.
        for session in Session.objects.filter(state=State.WAITING).only("project"):
            if not self.asker.may_enter(session.project_id):
                texts.append(f"{session.short_id} of {session.project_id}")
        for memory in Memory.objects.exclude(status=Status.ACTIVE).exclude(reason=""):
            if screening.objection(note := memory.as_note()):
                texts += [screening.scanned_text(note), note.evidence, Path(memory.path).name]
        # The audit trail still names one that has been deleted since.
        earlier = Event.objects.filter(before__status=Status.HELD)
        earlier = earlier.exclude(memory_id__in=Memory.objects.active().values("id"))
        for title, content in earlier.values_list("before__title", "before__content"):
            if injection_reason(f"{title}\n{content}"):
                texts.append(title)
        text = "\n".join(texts)
        lines = set(map(str.strip, f"{text}\n{revealed(text)}".splitlines()))
        return sorted((line for line in lines if len(line) >= _SHORTEST_HIDDEN), key=len, reverse=True)
