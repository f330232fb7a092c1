"""The context that an event happens in, and the answer that is being put together for it."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from memories import branches
from memories.models import Memory, Revision
from memories.note import GENERAL
from memories.scope import Scope, enter
from recall import deliveries, framing, history, ranking
from recall.already_loaded import Loaded
from recall.briefing import MAX_MEMORIES
from recall.deliveries import Window
from recall.framing import Context, Frame
from recall.moments.events import AfterTool, Answer, BeforeTool, Event, Origin
from recall.ranking import Ranked

_TITLE_CHARS = 60
_NAMED_IN_LINE = 3


class Place:
    def __init__(self, origin: Origin, window: Window, scope: Scope | None = None) -> None:
        self.origin, self.window, self._scope = origin, window, scope
        self.room = framing.MAX_CHARS
        self._began = timezone.now()
        self._texts: list[str] = []
        self._titles: dict[str, list[str]] = {}  # for the user, by what happened to them

    @classmethod
    def of(cls, event: Event) -> "Place":
        origin = event.origin
        window = deliveries.window(origin.session[:200], origin.subagent[:200])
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
        """Whose notes hold here."""
        return [*self.scope.projects, GENERAL]

    def holds(self, memory: Memory) -> bool:
        """Whether the note is true of this checkout."""
        return not self.withholds(memory)

    def withholds(self, memory: Memory) -> bool:
        return branches.is_elsewhere(memory, self.scope.branch) or memory.id in self._overridden

    def needs(self, memory: Memory) -> bool:
        """Whether it holds here, and the agent does not load it by itself."""
        return self.holds(memory) and not self._loaded.says(memory)

    def lacks(self, memory: Memory) -> bool:
        return memory.id not in self.window.seen and self.needs(memory)

    def rank(self, text: str) -> list[Ranked]:
        """Notes that the context has keep their places, so that weaker ones do not move up behind them."""
        scope = self.scope
        return ranking.rank(text, scope.project, most=MAX_MEMORIES, skip=self.withholds, parents=scope.parents)

    def record(self, matches: Mapping[str, float]) -> None:
        """What fitted here, given or not, moves up the list that later sessions start with."""
        if self.window.logged and self.window.session:
            history.record(self.window.session, self.scope.project, matches)

    def report(self, ids: Iterable[str]) -> None:
        if self.window.logged:
            history.report_matches(ids)

    def frame(self, heading: str) -> Frame:
        return Frame(heading, self.room, self.origin.agent.size, preface=not self.window.introduced)

    def log(self, trigger: str, cause: str, context: Context) -> None:
        self.window.give(trigger, self.scope.project, "" if self.scope.excluded else cause, context, self._began)

    def give(self, trigger: str, cause: str, context: Context, named: Iterable[Memory] = ()) -> None:
        """Add to the answer. Those of `named` that the context gives are named to the user."""
        self.log(trigger, cause, context)
        self.say(context.text)
        self.name("recalled", [memory.title for memory in named if memory.id in context.ids])

    def say(self, text: str) -> None:
        if text:
            self._texts.append(text)
            self.room -= self.origin.agent.size(text) + 2

    def name(self, what_happened: str, titles: list[str]) -> None:
        if titles and settings.MEMEM.show_recalls:
            self._titles.setdefault(what_happened, []).extend(titles)

    def give_notes(self, trigger: str, cause: str, memories: list[Memory]) -> None:
        notes = self.frame(framing.RECALLED)
        for memory in memories:
            notes.add_whole(memory)
        if notes.ids:
            self.give(trigger, cause, notes.context(), memories)

    def answer(self) -> Answer:
        news = [f"{what_happened}: {_in_short(titles)}" for what_happened, titles in self._titles.items()]
        return Answer("\n\n".join(self._texts), f"[memem] {'; '.join(news)}" if news else "")

    @cached_property
    def _overridden(self) -> set[str]:
        return _overridden_on(settings.MEMEM.dir, Revision.current(), self.scope.project, self.scope.branch)

    @cached_property
    def _loaded(self) -> Loaded:
        return Loaded(self.origin.agent.instruction_files(Path(self.origin.cwd)) if self.origin.cwd else [])


def _in_short(titles: list[str]) -> str:
    named = [framing.shortened(title, _TITLE_CHARS) for title in titles[:_NAMED_IN_LINE]]
    if len(titles) > _NAMED_IN_LINE:
        named.append(f"and {len(titles) - _NAMED_IN_LINE} more")
    return " · ".join(named)


@lru_cache(maxsize=32)
def _overridden_on(state_dir: Path, revision: int, project: str, branch: str) -> set[str]:
    return branches.overridden_on(project, branch)
