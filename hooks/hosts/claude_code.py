"""Answering Claude Code's hook events."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from os.path import normpath
from pathlib import Path

from pydantic import BaseModel

from hooks import greeting
from memories import projects
from memories.models import Memory
from memories.search.commonness import says_something
from memories.system import deferred, git
from mining.conversations import discovery
from mining.sources.claude_code import MACHINE_TEXT
from recall import briefing, deliveries, framing, gate, ranking
from recall.already_loaded import without_loaded
from recall.by_file import about_file
from recall.deliveries import Window
from recall.framing import Context
from recall.models import Trigger
from recall.session_start import standing

_MOST_FOR_AN_ERROR = 2
_MOST_FOR_A_FILE = 5


class ToolInput(BaseModel):
    file_path: str = ""
    notebook_path: str = ""


class Event(BaseModel):
    hook_event_name: str = ""
    session_id: str = ""
    agent_id: str = ""
    cwd: str = ""
    transcript_path: str = ""
    source: str = ""
    prompt: str = ""
    tool_input: ToolInput = ToolInput()
    error: str = ""
    is_interrupt: bool = False


@dataclass(frozen=True)
class Answer:
    context: str = ""  # for Claude
    message: str = ""  # for the user


class Place:
    """The context that an event happens in, and its project."""

    def __init__(self, event: Event) -> None:
        self.window = deliveries.window(event.session_id[:200], event.agent_id[:200])
        self.folder = _session_folder(self.window, event.cwd)
        self.project = projects.for_folder(self.folder)

    @property
    def is_private(self) -> bool:
        return projects.is_excluded(self.folder)

    def give(self, trigger: str, cause: str, context: Context) -> str:
        self.window.give(trigger, self.project, "" if self.is_private else cause, context)
        return context.text

    def give_unseen(self, trigger: str, cause: str, memories: Sequence[Memory], most: int) -> Answer:
        with self.window.lock:
            unseen = without_loaded([each for each in memories if each.id not in self.window.seen], self.folder)
            context = framing.pack(framing.RECALLED, unseen[:most])
            return Answer(self.give(trigger, cause, context)) if context.text else Answer()


def answer(event: Event) -> dict[str, object]:
    found = _HANDLERS.get(event.hook_event_name, lambda event: Answer())(event)
    output: dict[str, object] = {"systemMessage": found.message} if found.message else {}
    if found.context:
        output["hookSpecificOutput"] = {
            "hookEventName": event.hook_event_name,
            "additionalContext": found.context,
        }
    return output


def _on_start(event: Event) -> Answer:
    place = Place(event)
    greeted = place.window.greeted or event.source == "compact"
    if event.source in ("compact", "clear"):
        place.window.briefed &= event.source == "compact"
        text = place.give(Trigger.RESET, event.source, standing(place.project, place.folder))
    elif not place.window.started:
        text = place.give(Trigger.START, event.source, standing(place.project, place.folder, place.window.seen))
    else:
        text = ""
    # A resumed session may be days old, and the miner may have stopped since.
    return Answer(text) if greeted and event.source != "resume" else _with_greeting(place, text)


def _on_prompt(event: Event) -> Answer:
    prompt = event.prompt.strip()
    if _is_slash_command(prompt) or prompt.startswith(MACHINE_TEXT) or _says_nothing(prompt):
        return Answer()
    place = Place(event)
    if place.window.briefed:
        return place.give_unseen(Trigger.PROMPT, prompt, ranking.relevant(prompt, place.project), gate.MOST)
    greeted, obstacle = place.window.greeted, briefing.obstacle()
    found = briefing.brief(prompt, place.project, folder=place.folder, seen=place.window.seen, local=place.is_private)
    text = place.give(Trigger.BRIEFING, prompt, Context(found.text, found.ids))
    if not greeted:
        return _with_greeting(place, text)
    gave_up = not obstacle and briefing.obstacle() == briefing.TOO_SLOW
    return Answer(text, f"[memem] assembly {briefing.assembly_state()}" if gave_up else "")


def _on_file(event: Event) -> Answer:
    if not (name := event.tool_input.file_path or event.tool_input.notebook_path):
        return Answer()
    place = Place(event)
    file = Path(normpath(Path(event.cwd, name)))
    memories = about_file(file, projects.root_of(place.folder), place.project)
    return place.give_unseen(Trigger.FILE, name, memories, _MOST_FOR_A_FILE)


def _on_failure(event: Event) -> Answer:
    error = re.sub(r"^Exit code \d+\s*", "", event.error)
    if event.is_interrupt or not error:
        return Answer()
    place = Place(event)
    return place.give_unseen(Trigger.ERROR, error, ranking.relevant(error, place.project), _MOST_FOR_AN_ERROR)


def _on_end(event: Event) -> Answer:
    deferred.submit(partial(discovery.look_now, event.transcript_path))
    return Answer()


def _is_slash_command(prompt: str) -> bool:
    """Which "/etc/hosts is wrong" and "/tmp is full" are not."""
    name = re.match(r"/[\w:-]{1,80}(?=\s|$)", prompt)
    return bool(name and not Path(name[0]).exists())


def _says_nothing(prompt: str) -> bool:
    return len(prompt) < 200 and not says_something(prompt)


def _with_greeting(place: Place, text: str) -> Answer:
    place.window.greeted = True
    if welcome := greeting.welcome():
        return Answer("\n\n".join(filter(None, [welcome, text])))
    return Answer(text, greeting.banner())


def _session_folder(window: Window, cwd: str) -> str:
    """`cwd` follows Claude's `cd`. Outside git, a subfolder would otherwise be a project of its own."""
    window.folder = window.folder or cwd
    inside = cwd != window.folder and Path(cwd).is_relative_to(window.folder)
    return window.folder if inside and not git.repository_at(Path(cwd)) else cwd


_HANDLERS: dict[str, Callable[[Event], Answer]] = {
    "SessionStart": _on_start,
    "UserPromptSubmit": _on_prompt,
    "PreToolUse": _on_file,
    "PostToolUse": _on_file,
    "PostToolUseFailure": _on_failure,
    "PreCompact": _on_end,
    "SessionEnd": _on_end,
}
