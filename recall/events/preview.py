"""Previews what a hook would answer, by the hooks' own code, in a context that is thrown away and leaves no trace."""

from dataclasses import dataclass, replace
from pathlib import Path

from django.db.models import TextChoices

from memories import projects
from memories.models import Memory
from memories.projects import Scope, scope_of
from recall.deliveries import Window
from recall.events import prompts, starts, tools
from recall.events.hook_context import HookContext
from recall.events.protocol import Agent, Call, EventOrigin, HookAnswer, Start
from recall.ranking import Ranked

_NOWHERE = Path("/nowhere")


class Moment(TextChoices):
    PROMPT = "prompt", "Opening prompt"
    LATER = "later", "Later prompt"
    COMMAND = "command", "Command"
    ERROR = "error", "Failed command's output"
    READ = "read", "File that is read"
    FILE = "file", "File that is edited"
    START = "start", "Session start"


@dataclass(frozen=True)
class Preview:
    project: str
    answer: HookAnswer
    given: list[Memory]  # whole
    ranked: list[Ranked]  # for a prompt, all that was weighed


def preview(moment: Moment, text: str, project: str) -> Preview:
    hook = _throwaway_context(project)
    if moment != Moment.START:  # what a session starts with is not given again
        starts.on_start(HookContext(hook.origin, hook.window, hook.scope), Start.COMPACT)
    hook.window.briefed = moment == Moment.LATER
    had = set(hook.window.seen)
    answer = _answer(hook, moment, text)
    ranked = hook.rank(text) if moment in (Moment.PROMPT, Moment.LATER) else []
    return Preview(project, answer, list(Memory.objects.filter(id__in=hook.window.seen - had)), ranked)


def _answer(hook: HookContext, moment: Moment, text: str) -> HookAnswer:
    match moment:
        case Moment.COMMAND:
            return tools.before(hook, Call(command=text))
        case Moment.FILE:
            return tools.before(hook, Call(edits=(text,)))
        case Moment.READ:
            return tools.before(hook, Call(reads=(text,)))
        case Moment.ERROR:
            return tools.after(hook, Call(), text, failed=True)
        case Moment.START:
            starts.on_start(hook, Start.NEW)
        case Moment.PROMPT | Moment.LATER:
            prompts.on_prompt(hook, text, local=True)
    return hook.answer()


def _throwaway_context(project: str) -> HookContext:
    """Return a context in one of the project's checkouts, if it has one, as its branch and instructions count too."""
    checkouts = projects.checkouts(project)
    if checkouts:
        scope = replace(scope_of(str(checkouts[0])), project=project)
    else:
        scope = Scope(project, _NOWHERE, branch="", excluded=projects.is_project_excluded(project))
    origin = EventOrigin(Agent("playground"), cwd=str(scope.root))
    return HookContext(origin, Window("", "", logged=False), scope)
