"""Previews what a hook would answer, by the hooks' own code, in a context that is thrown away and leaves no trace."""

from dataclasses import dataclass, replace
from pathlib import Path

from django.db.models import TextChoices

from memories import projects
from memories.checks.steps import Call
from memories.models import Memory
from memories.projects import Scope, scope_of
from recall import triggered
from recall.deliveries import Window
from recall.events import prompts, starts, tools, watching
from recall.events.hook_context import HookContext
from recall.events.protocol import Agent, EventOrigin, HookAnswer, Start
from recall.ranking import Ranked

_NOWHERE = Path("/nowhere")
_MOST_EXPLAINED = 30


class Moment(TextChoices):
    PROMPT = "prompt", "Opening prompt"
    LATER = "later", "Later prompt"
    COMMAND = "command", "Command"
    ERROR = "error", "Failed command's output"
    READ = "read", "File that is read"
    FILE = "file", "File that is edited, and its new lines"
    START = "start", "Session start"


@dataclass(frozen=True)
class Preview:
    project: str
    answer: HookAnswer
    given: list[Memory]  # whole
    ranked: list[Ranked]  # for a prompt, all that was weighed
    reasons: list[tuple[Memory, str]]  # for a call or an error, each note that fits, and what became of it


def preview(moment: Moment, text: str, project: str) -> Preview:
    hook = _throwaway_context(project)
    if moment != Moment.START:  # what a session starts with is not given again
        starts.on_start(HookContext(hook.origin, hook.window, hook.scope), Start.COMPACT)
    hook.window.briefed = moment == Moment.LATER
    had = set(hook.window.seen)
    answer = _answer(hook, moment, text)
    ranked = hook.rank(text) if moment in (Moment.PROMPT, Moment.LATER) else []
    given = list(Memory.objects.filter(id__in=hook.window.seen - had))
    return Preview(project, answer, given, ranked, _reasons(hook, moment, text, had))


def _reasons(hook: HookContext, moment: Moment, text: str, had: set[str]) -> list[tuple[Memory, str]]:
    """Say for each note whose trigger fits, in any project, why it was or was not given."""
    due: list[watching.DueRule] = []
    if moment == Moment.COMMAND:
        hits = triggered.by_command(text)
        due = watching.judge_steps(hook, watching.steps_of(Call(command=text), hook.origin.cwd), [])
    elif moment == Moment.ERROR:
        hits = triggered.by_error(text)
    elif moment in (Moment.FILE, Moment.READ):
        hits = triggered.by_file(hook.scope.root / text.partition("\n")[0], hook.scope.root)
        due = watching.judge_steps(hook, watching.steps_of(_file_call(moment, text), hook.origin.cwd), [])
    else:
        return []
    reasons = {each.memory: _what_the_rule_does(each) for each in due}
    for memory in triggered.memories_of(hits[:_MOST_EXPLAINED]):
        reasons.setdefault(memory, _why(hook, memory, had))
    return list(reasons.items())


def _what_the_rule_does(due: watching.DueRule) -> str:
    if not due.judgement.wrong:
        return "The rule is kept, so the agent hears nothing."
    return f"{'The call is stopped' if due.stops else 'The call runs, and the agent is told'}: {due.judgement.wrong}."


def _why(hook: HookContext, memory: Memory, had: set[str]) -> str:
    if memory.project_id not in hook.projects:
        return f"Not given: it belongs to {memory.project_id}."
    if not hook.applies(memory):
        return "Not given: it does not hold on the branch that is checked out."
    if watching.is_watched(memory) and (memory.must_run or memory.must_change):
        needs = [
            *(f"`{each}` has succeeded" for each in memory.must_run),
            *(f"{each} has changed" for each in memory.must_change),
        ]
        return f"The rule is due only after an edit. It is then broken unless {' and '.join(needs)}."
    if watching.is_watched(memory):
        return "The rule is not due: it is about another branch, or this call changes nothing."
    if memory.id in had:
        return "Not given again: a session starts with it."
    if memory.id in hook.window.seen:
        return "Given."
    if not hook.is_needed(memory):
        return "Not given: the agent's own instruction files say it."
    return "Not given: it waits for a surer sign, such as its error or an edit, or more important notes took its place."


def _file_call(moment: Moment, text: str) -> Call:
    """Return the call for a file's path, which for an edit may be followed by the lines that it adds."""
    file, _, added = text.partition("\n")
    file = file.strip()
    return Call(reads=(file,)) if moment == Moment.READ else Call(edits=(file,), added={file: added})


def _answer(hook: HookContext, moment: Moment, text: str) -> HookAnswer:
    match moment:
        case Moment.COMMAND:
            return tools.before(hook, Call(command=text))
        case Moment.FILE | Moment.READ:
            return tools.before(hook, _file_call(moment, text))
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
