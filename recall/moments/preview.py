"""What a hook would answer, by the hooks' own code, in a context that is thrown away and leaves no trace."""

from dataclasses import dataclass, replace
from pathlib import Path

from django.db.models import TextChoices

from memories import projects
from memories.models import Memory
from memories.scope import Scope, scope_of
from recall.deliveries import Window
from recall.moments import prompts, starts, tools
from recall.moments.events import Agent, Answer, Call, Origin, Start
from recall.moments.place import Place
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
    answer: Answer
    given: list[Memory]  # whole
    ranked: list[Ranked]  # for a prompt, all that was weighed


def preview(moment: Moment, text: str, project: str) -> Preview:
    place = _place(project)
    if moment != Moment.START:  # what a session starts with is not given again
        starts.on_start(Place(place.origin, place.window, place.scope), Start.COMPACT)
    place.window.briefed = moment == Moment.LATER
    had = set(place.window.seen)
    answer = _answer(place, moment, text)
    ranked = place.rank(text) if moment in (Moment.PROMPT, Moment.LATER) else []
    return Preview(project, answer, list(Memory.objects.filter(id__in=place.window.seen - had)), ranked)


def _answer(place: Place, moment: Moment, text: str) -> Answer:
    match moment:
        case Moment.COMMAND:
            return tools.before(place, Call(command=text))
        case Moment.FILE:
            return tools.before(place, Call(edits=(text,)))
        case Moment.READ:
            return tools.before(place, Call(reads=(text,)))
        case Moment.ERROR:
            return tools.after(place, Call(), text, failed=True)
        case Moment.START:
            starts.on_start(place, Start.NEW)
        case Moment.PROMPT | Moment.LATER:
            prompts.on_prompt(place, text, local=True)
    return place.answer()


def _place(project: str) -> Place:
    """In one of the project's checkouts if there is one, as its branch and its instructions count too."""
    checkouts = projects.checkouts(project)
    if checkouts:
        scope = replace(scope_of(str(checkouts[0])), project=project)
    else:
        scope = Scope(project, _NOWHERE, branch="", excluded=projects.is_project_excluded(project))
    origin = Origin(Agent("playground"), cwd=str(scope.root))
    return Place(origin, Window("", "", logged=False), scope)
