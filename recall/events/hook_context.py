"""What a hook knows of its session, and the answer that it is putting together."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path

from django.conf import settings
from django.template.defaultfilters import pluralize
from django.utils import timezone

from memories.curation import usage
from memories.curation.branches import BranchView
from memories.models import Memory
from memories.notes.note import GENERAL
from memories.projects import Scope
from memories.projects.scope import enter
from memories.system import deferred, path_entries
from recall import deliveries, framing, ranking
from recall.already_loaded import LoadedInstructions
from recall.briefing import MAX_MEMORIES
from recall.deliveries import Window
from recall.events.protocol import AfterTool, BeforeTool, Event, EventOrigin, HookAnswer
from recall.framing import Frame, FramedText
from recall.ranking import Ranked

_TITLE_CHARS = 60
_NAMED_IN_LINE = 3


class HookContext:
    """One hook call: its session, project and context window, and the answer so far."""

    def __init__(self, origin: EventOrigin, window: Window, scope: Scope | None = None) -> None:
        self.origin = origin
        self.window = window
        self.room = framing.MAX_CHARS  # what the answer may still take
        self._scope = scope
        self._began = timezone.now()
        self._texts: list[str] = []
        self._titles: dict[str, list[str]] = {}  # for the user, by what happened to them

    @classmethod
    def for_event(cls, event: Event) -> "HookContext":
        origin = event.origin
        window = deliveries.window(origin.session, origin.subagent)
        files = []
        if isinstance(event, BeforeTool | AfterTool):
            files = [*event.call.edits, *event.call.reads]
            if not files and window.folder == origin.cwd:
                return cls(origin, window)  # most commands match no note, and then need no look at the repository
        window.folder = origin.cwd
        return cls(origin, window, enter(origin.session, origin.cwd, files[0] if files else ""))

    @cached_property
    def scope(self) -> Scope:
        return self._scope or enter(self.origin.session, self.origin.cwd)

    @cached_property
    def projects(self) -> list[str]:
        """The projects whose notes apply here, the session's own first."""
        return [*self.scope.projects, GENERAL]

    # Which notes to give

    def applies(self, memory: Memory) -> bool:
        """Return whether the note is true of the branch that is checked out."""
        return self._branch_view.holds(memory)

    def is_needed(self, memory: Memory) -> bool:
        """Return whether the note applies, and the agent has it neither from memem nor from its own instructions."""
        return memory.id not in self.window.seen and self.applies(memory) and not self._instructions.contain(memory)

    def is_for_here(self, memory: Memory, prompt: str = "") -> bool:
        """Return False for a note that is only on folders which the session is not in and the prompt does not name."""
        root, here = self.scope.root, self.origin.cwd
        if not memory.paths or not Path(here).is_relative_to(root):
            return True
        for entry in memory.paths:
            for name in map(path_entries.fixed_part, path_entries.alternatives(entry)):
                folder = root / name
                if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on names that are too long
                    return True
                if name in prompt or Path(here).is_relative_to(folder) or folder.is_relative_to(here):
                    return True
        return False

    def rank(self, text: str) -> list[Ranked]:
        """Rank the notes that apply. Those given before stay in, so that weaker ones do not move up behind them."""
        scope = self.scope
        return ranking.rank(text, scope.project, most=MAX_MEMORIES, only=self.applies, parents=scope.parents)

    # What is remembered of this call

    def record_matches(self, confidences: Mapping[str, float]) -> None:
        """Record which notes fitted, given or not. That moves them up the list that later sessions start with."""
        self.window.record_matches(self.scope.project, confidences)

    def mark_in_use(self, ids: Iterable[str]) -> None:
        """Keep tidying from proposing to retire these notes."""
        new = set(ids) - self.window.in_use
        if new and self.window.logged:
            self.window.in_use |= new
            deferred.submit(partial(usage.record_matches, new))

    def log_delivery(self, trigger: str, cause: str, given: FramedText, *, call: str = "") -> None:
        self.window.record(trigger, self.scope.project, "" if self.scope.excluded else cause, given, self._began, call)

    # The answer

    def new_frame(self, heading: str, *, preface: bool = True) -> Frame:
        return Frame(
            heading,
            self.room,
            self.origin.agent.size,
            preface=preface and not self.window.introduced,
            project=self.scope.project,
        )

    def deliver(self, trigger: str, cause: str, given: FramedText, named: Iterable[Memory] = ()) -> None:
        """Add a text to the answer, and log it. Those of `named` that it gives whole are named to the user."""
        self.log_delivery(trigger, cause, given)
        self.tell_agent(given.text)
        self.tell_user("recalled", [memory.title for memory in named if memory.id in given.ids])

    def deliver_notes(self, trigger: str, cause: str, memories: list[Memory]) -> None:
        """Deliver as many of the notes as fit, whole."""
        frame = self.new_frame(framing.RECALLED)
        for memory in memories:
            frame.add_whole(memory)
        if frame.ids:
            self.deliver(trigger, cause, frame.render(), memories)

    def quote_sessions(self, trigger: str, cause: str, text: str, sessions: list[str]) -> None:
        """Give text from earlier sessions. Only their ids are logged, so that erasing one leaves no copy."""
        source = f"From session{pluralize(sessions)} {', '.join(id[:8] for id in sessions)}"
        self.log_delivery(trigger, cause, FramedText(source, quoted=len(text)))
        self.tell_agent(text)

    def tell_agent(self, text: str) -> None:
        if text:
            self._texts.append(text)
            self.room -= self.origin.agent.size(text) + 2

    def tell_user(self, what_happened: str, titles: list[str]) -> None:
        if titles and settings.MEMEM.show_recalls:
            self._titles.setdefault(what_happened, []).extend(titles)

    def answer(self) -> HookAnswer:
        news = [f"{what_happened}: {_in_short(titles)}" for what_happened, titles in self._titles.items()]
        return HookAnswer("\n\n".join(self._texts), f"[memem] {'; '.join(news)}" if news else "")

    @cached_property
    def _branch_view(self) -> BranchView:
        return BranchView(self.scope)

    @cached_property
    def _instructions(self) -> LoadedInstructions:
        files = self.origin.agent.instruction_files(Path(self.origin.cwd)) if self.origin.cwd else []
        # A subagent gets the files as its session loaded them.
        session = deliveries.window(self.window.session) if self.window.agent else self.window
        return LoadedInstructions(files, session.emptied, self.window.read)


def _in_short(titles: list[str]) -> str:
    named = [framing.shortened(title, _TITLE_CHARS) for title in titles[:_NAMED_IN_LINE]]
    if len(titles) > _NAMED_IN_LINE:
        named.append(f"and {len(titles) - _NAMED_IN_LINE} more")
    return " · ".join(named)
