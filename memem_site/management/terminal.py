"""How a command speaks and asks, and to whom: text or `--json`, questions, progress and the exit code."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Q
from pydantic import TypeAdapter
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Option

from memories.errors import MememError, NotFoundError
from memories.exchange.syncing import catch_up
from memories.models import Event, Memory, NoteFile
from memories.notes.note import Status
from memories.safety.injection import injection_reason, revealed
from memories.safety.redaction import each_text
from memories.system import deferred
from memories.vault import screening
from mining.environment import LAUNCHED
from mining.llm.asker import THE_USER, Asker
from mining.llm.routing import ANY_GEMINI_SESSION
from mining.models import Session

Yes = Annotated[bool, Option("--yes", help="Go ahead without asking")]
DryRun = Annotated[bool, Option("--dry-run", help="Only show what would happen")]
Limit = Annotated[int, Option(min=1, max=10**6)]

HIDDEN = "(hidden from the agent)"
_SET_BY_AGENTS = ("CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI")
_SHORTEST_HIDDEN = 8  # a shorter text, such as a tag, is in honest lines too
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # dropped, so that a note cannot send escape sequences


class Audience:
    """Who reads the output. An agent may not read a note that tries to steer it, nor another route's text."""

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
        for project in filter(None, map(arguments.get, ("project", "old", "new"))):
            self.asker.check_project(project)
        ids = [*map(arguments.get, ("id", "change", "session")), *arguments.get("ids", ())]
        for id in filter(None, ids):
            catch_up()
            if not self._may_know(id.strip("[] ")):
                raise NotFoundError(f"{id[:8]} belongs to another route. The user can run this in a terminal.")

    def _may_know(self, id: str) -> bool:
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
        """Return the text without the words of any note that steers, and without another route's file names."""
        for line in self._hidden_lines if self.is_agent else ():
            text = text.replace(line, HIDDEN)
        return text

    @cached_property
    def _hidden_lines(self) -> list[str]:
        # `status`, `doctor` and `sync` name the files that have a problem, and a file's name tells its note's title.
        troubled = Memory.objects.filter(path__in=NoteFile.objects.filter(problem__gt="").values("path"))
        texts = [Path(each.path).name for each in troubled if not self.asker.may_see(each)]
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


class Terminal:
    def begin(self, *, as_json: bool) -> None:
        """Get ready for a command."""
        self.as_json = as_json
        self.exit_code = 0
        self.audience = Audience()
        self.asker = self.audience.asker

    def say(self, *lines: str, end: str = "\n") -> None:
        """Print the lines, if there are any, unless `--json` was given."""
        if lines and not self.as_json:
            print(self._shown("\n".join(lines)).removesuffix("\n"), end=end, flush=True)

    def fail(self, cause: str) -> None:
        """Name the cause on stderr and exit with 1 in the end. The result is still printed."""
        print(self._shown(f"memem: {cause}"), file=sys.stderr)
        self.exit_code = 1

    def confirm(self, question: str) -> bool:
        if sys.stdin.isatty():
            print(self._shown(f"{question} [y/N]"), end=" ", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()):
            raise MememError(f"{question} Nobody is there to answer; add --yes to go ahead.")
        return answer.strip().lower() in ("y", "yes", "是")

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int], None]]:
        """Show a bar on stderr, if that is a terminal. Yields a function that takes `done` and `total`."""
        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
        is_unseen = self.as_json or not sys.stderr.isatty()
        with Progress(
            *columns, console=Console(stderr=True, quiet=is_unseen), transient=True, disable=is_unseen
        ) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)

    def finish(self, result: object) -> None:
        """Do the work that the command put off, and print its result if `--json` was given."""
        deferred.run()
        if self.as_json:
            plain = each_text(TypeAdapter(object).dump_python(result), self.audience.screened)
            print(_CONTROL.sub("", json.dumps(plain, cls=DjangoJSONEncoder, ensure_ascii=False)), flush=True)

    def _shown(self, text: str) -> str:
        return _CONTROL.sub("", self.audience.screened(text))


terminal = Terminal()


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")
