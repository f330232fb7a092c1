"""Who reads a command's output. An agent may not read a note that tries to steer it, nor another route's text."""

import os
import sys
from functools import cached_property
from pathlib import Path

from memories.models import Event, Memory
from memories.notes.note import Status
from memories.safety.injection import injection_reason, revealed
from memories.vault import screening
from mining.environment import LAUNCHED
from mining.llm.asker import THE_USER, Asker

HIDDEN = "(hidden from the agent)"
_SET_BY_AGENTS = ("CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI")
_SHORTEST_HIDDEN = 8  # a shorter text, such as a tag, is in honest lines too


class Audience:
    def __init__(self) -> None:
        # An editor's terminal may have the variable too, and there a person reads.
        self.is_agent = any(map(os.environ.get, _SET_BY_AGENTS)) and not sys.stdout.isatty()

    @cached_property
    def asker(self) -> Asker:
        if not self.is_agent:
            return THE_USER
        # The user did not run it, so its environment must not pass for the route of sessions that no hook saw.
        os.environ.setdefault(LAUNCHED, "")
        return Asker(str(Path.cwd()), os.environ.get("CLAUDE_CODE_SESSION_ID") or os.environ.get("CODEX_THREAD_ID", ""))

    def may_see(self, project: str, session: str) -> bool:
        """Return whether text from this project and session may be shown."""
        return self.asker.may_read(project, session)

    def may_see_note(self, memory: Memory) -> bool:
        if not self.is_agent:
            return True
        return not screening.objection(memory.as_note()) and self.asker.may_see(memory)

    def screened(self, text: str) -> str:
        """Return the text without the words of any note that is held for steering, or was rejected for it."""
        if self.is_agent:
            for line in self._steering_lines:
                text = text.replace(line, HIDDEN)
        return text

    @cached_property
    def _steering_lines(self) -> list[str]:
        texts = []
        for memory in Memory.objects.exclude(status=Status.ACTIVE).exclude(reason=""):
            if screening.objection(note := memory.as_note()):
                texts += [screening.scanned_text(note), note.evidence, Path(memory.path).name]
        # The audit trail still names one that has been deleted since.
        earlier = Event.objects.filter(before__status=Status.HELD)
        for event in earlier.exclude(memory_id__in=Memory.objects.active().values("id")):
            if event.before and injection_reason(f"{event.before['title']}\n{event.before['content']}"):
                texts.append(event.before["title"])
        lines = {line.strip() for text in texts for line in f"{text}\n{revealed(text)}".splitlines()}
        return sorted((line for line in lines if len(line) >= _SHORTEST_HIDDEN), key=len, reverse=True)
