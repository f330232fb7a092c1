"""Previews what a hook would answer, by the hooks' own code, in a context that is thrown away and leaves no trace."""

from dataclasses import dataclass, replace
from pathlib import Path

from django.db.models import TextChoices

from memories import projects
from memories.checks.rules import RuleCheck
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
    call, hits, ranked = None, [], []
    match moment:
        case Moment.START:
            starts.on_start(hook, Start.NEW)
        case Moment.PROMPT | Moment.LATER:
            prompts.on_prompt(hook, text, local=True)
            ranked = hook.rank(text)
        case Moment.ERROR:
            tools.after(hook, Call(), text, failed=True)
            hits = triggered.by_error(text)
        case Moment.COMMAND:
            call, hits = Call(command=text), triggered.by_command(text)
        case Moment.FILE | Moment.READ:  # an edit's path may be followed by the lines that it adds
            file, _, added = map(str.strip, text.partition("\n"))
            call = Call(reads=(file,)) if moment == Moment.READ else Call(added={file: added})
            hits = triggered.by_file(hook.scope.root / file, hook.scope.root)
    answer = tools.before(hook, call) if call else hook.answer()
    reasons = {memory: _why(hook, memory, had) for memory in triggered.memories_of(hits[:_MOST_EXPLAINED])}
    for due in watching.judge(hook, call.steps(hook.origin.cwd), []) if call else []:
        reasons[Memory.objects.get(id=due.rule.id)] = _what_the_rule_does(due)
    given = list(Memory.objects.filter(id__in=hook.window.seen - had))
    return Preview(project, answer, given, ranked, list(reasons.items()))


def _what_the_rule_does(due: RuleCheck) -> str:
    if not due.wrong:
        return "The rule is kept, so the agent hears nothing."
    return f"{'The call is stopped' if due.stops else 'The call runs, and the agent is told'}: {due.wrong}."


def _why(hook: HookContext, memory: Memory, had: set[str]) -> str:
    if memory.project_id not in hook.projects:
        return f"Not given: it belongs to {memory.project_id}."
    if not hook.applies(memory):
        return "Not given: it does not hold on the branch that is checked out."
    if watching.is_watched(memory) and (needs := [*memory.must_run, *memory.must_change]):
        return f"The rule is due only after an edit. It then needs `{'` and `'.join(needs)}`."
    if watching.is_watched(memory):
        return "The rule is not due: it is about another branch, or this call changes nothing."
    if memory.id in had:
        return "Not given again: a session starts with it."
    if memory.id in hook.window.seen:
        return "Given."
    if not hook.is_needed(memory):
        return "Not given: the agent's own instruction files say it."
    return "Not given: it waits for a surer sign, such as its error or an edit, or more important notes took its place."


def _throwaway_context(project: str) -> HookContext:
    """Return a context in one of the project's checkouts, if it has one, as its branch and instructions count too."""
    checkouts = projects.checkouts(project)
    if checkouts:
        scope = replace(scope_of(str(checkouts[0])), project=project)
    else:
        scope = Scope(project, _NOWHERE, branch="", excluded=projects.is_project_excluded(project))
    origin = EventOrigin(Agent("playground"), cwd=str(scope.root))
    return HookContext(origin, Window("", "", logged=False), scope)
