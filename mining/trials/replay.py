"""The trial: how rules would have fared in past sessions. It reads the transcripts, and stores nothing."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from django.db.models import Q
from django.template.defaultfilters import pluralize

from memories.checks import steps
from memories.checks.rules import FINISH, Checkout, Judgement, judge
from memories.checks.steps import Step
from memories.notes.note import GENERAL, Note
from memories.projects import Scope
from memories.safety.redaction import clean
from mining.models import CHAT, Message, Role, Session, State, TurnKind
from mining.sessions import exclusions, privacy
from mining.sessions.messages import names_of
from mining.sources import tool_uses
from mining.sources.tool_uses import ToolUse
from mining.trials.checkouts import Checkouts

logger = logging.getLogger(__name__)

MOST_SESSIONS = 200  # of a project, the latest
_MOST_EXAMPLES = 5
_SHOWN_CHARS = 240


@dataclass(frozen=True)
class Break:
    session: str
    time: datetime
    call: str  # a command's first line, or the files of an edit; never a file's text
    wrong: str
    refused: bool  # the user did not let it run
    said_next: str  # by the user


@dataclass
class Trial:
    """An occasion is a call, or a turn's end, at which the rule was due."""

    sessions: int = 0
    occasions: int = 0
    breaks: list[Break] = field(default_factory=list)

    @property
    def examples(self) -> list[Break]:
        """Return the latest breaks, one from each session before a second from any."""
        firsts = {each.session: each for each in reversed(self.breaks)}
        return list(dict.fromkeys([*firsts.values(), *reversed(self.breaks)]))[:_MOST_EXAMPLES]

    @property
    def summary(self) -> str:
        if not self.sessions:
            return "There is no past session to try it on."
        tried = f"In {self.sessions} past session{pluralize(self.sessions)} it was"
        if not self.occasions:
            return f"{tried} never due."
        due = f"{tried} due {self.occasions} time{pluralize(self.occasions)}"
        if not self.breaks:
            return f"{due}, and never broken."
        sessions = len({each.session for each in self.breaks})
        times = f"{len(self.breaks)} time{pluralize(len(self.breaks))}"
        return f"{due}, and broken {times} in {sessions} session{pluralize(sessions)}."


def try_rules(rules: Sequence[Note]) -> list[Trial]:
    """Return each rule's trial. A transcript is read once for all the rules."""
    trials = [Trial() for _ in rules]
    by_project = {project: past_sessions(project) for project in {rule.project for rule in rules}}
    sessions = {each for found in by_project.values() for each in found}
    seen: set[str] = set()
    for session in sorted(sessions, key=lambda each: (each.is_fork, each.modified)):
        try:
            uses = tool_uses.in_session(session.agent, Path(session.path))
        except OSError as error:  # agents delete their old transcripts
            logger.info("Session %s is left out of a trial: %s", session.short_id, error.strerror)
            continue
        tried = [pair for pair in zip(rules, trials, strict=True) if session in by_project[pair[0].project]]
        _Replay(session, tried).run(uses, copied=seen if session.is_fork else set())
        seen.update(use.id for use in uses)
    for trial in trials:
        trial.breaks.sort(key=lambda each: each.time)
    return trials


def past_sessions(project: str) -> list[Session]:
    """Return the latest sessions that worked in the project, and that memem may read."""
    sessions = Session.objects.exclude(state__in=[State.FORGOTTEN, State.EXCLUDED, State.SKIPPED])
    sessions = sessions.exclude(agent=CHAT).exclude(cwd="").defer("recalled", "extracted")
    if project != GENERAL:
        names = names_of(project)
        visitors = Message.objects.filter(project__in=names).values("session")
        sessions = sessions.filter(Q(project__in=names) | Q(id__in=visitors))
    return [each for each in sessions.order_by("-modified")[:MOST_SESSIONS] if not exclusions.is_excluded(each)]


class _Replay:
    """Takes one session's calls through the rules, as the hooks would have."""

    def __init__(self, session: Session, tried: list[tuple[Note, Trial]]) -> None:
        self._session, self._tried = session, tried
        self._checkouts = Checkouts(session)
        self._echoes = privacy.echoes_in(session.agent, session.path)
        self._to_be_said = list(session.dialogue().filter(role=Role.USER))
        self._history: list[Step] = []
        self._changed_in_turn: set[Path] = set()

    def run(self, uses: list[ToolUse], copied: set[str]) -> None:
        """`copied` are the ids of the calls that have been judged in the session that this one was forked from."""
        for _, trial in self._tried:
            trial.sessions += 1
        for use, following in zip(uses, [*uses[1:], None], strict=False):
            self._pass_turns_before(use)
            done = use.as_steps(self._session.cwd)
            if any(self._checkouts.at(folder)[0].excluded for step in done for folder in _folders_of(step)):
                done = []
            self._checkouts.before(use, done)
            if use.id not in copied:
                self._count(use, _shown(use), list(self._judge_call(done)))
            self._keep(use, done)
            if not following or self._is_prompted_before(following):
                if use.id not in copied:
                    self._count(use, "the end of a turn", list(self._judge_finish()))
                self._changed_in_turn = set()

    def _pass_turns_before(self, use: ToolUse) -> None:
        self._to_be_said = [each for each in self._to_be_said if not _is_before(each, use)]

    def _is_prompted_before(self, use: ToolUse) -> bool:
        return any(
            each.kind in (TurnKind.TEXT, TurnKind.COMMAND) and _is_before(each, use) for each in self._to_be_said
        )

    def _keep(self, use: ToolUse, done: list[Step]) -> None:
        if not use.took_effect:
            return
        lasting = steps.as_done(done, use.command, use.output, failed=use.failed)
        self._history += lasting
        self._changed_in_turn |= {file.parent for step in lasting for file in step.changes}
        self._checkouts.after(lasting if use.failed else done)

    def _judge_call(self, done: list[Step]) -> Iterator[tuple[int, Judgement]]:
        earlier = list(self._history)
        for step in done:
            for scope, checkout in set(map(self._checkouts.at, _folders_of(step))):
                yield from self._judge(step, earlier, scope, checkout)
            earlier.append(step)

    def _judge_finish(self) -> Iterator[tuple[int, Judgement]]:
        for scope, checkout in set(map(self._checkouts.at, self._changed_in_turn)):
            yield from self._judge(FINISH, self._history, scope, checkout)

    def _judge(self, step: Step, before: list[Step], scope: Scope, where: Checkout) -> Iterator[tuple[int, Judgement]]:
        """Yield the number of each rule that was due, with how it fared."""
        for number, (rule, _) in enumerate(self._tried):
            holds = rule.project in (*scope.projects, GENERAL) and rule.only_on_branch in ("", where.branch)
            if holds and (judgement := judge(rule, step, before, where)):
                yield number, judgement

    def _count(self, use: ToolUse, call: str, judged: list[tuple[int, Judgement]]) -> None:
        for number in {number for number, _ in judged}:
            rule, trial = self._tried[number]
            trial.occasions += 1
            if wrong := next((each.wrong for judged_by, each in judged if judged_by == number and each.wrong), ""):
                # What was said in another project, which may be excluded or on another route, stays there.
                said_next = "".join(each.text for each in self._to_be_said[:1] if each.project_id in ("", rule.project))
                call, wrong, said_next = map(self._safe, (call, wrong, said_next))
                trial.breaks.append(Break(self._session.id, use.at, call, wrong, use.refused, said_next))

    def _safe(self, text: str) -> str:
        return " ".join(clean(self._echoes.hide(text)).split())[:_SHOWN_CHARS]


def _folders_of(step: Step) -> set[Path]:
    return {step.folder, *(file.parent for file in step.changes)}


def _is_before(message: Message, use: ToolUse) -> bool:
    return (message.said_at, message.position) < (use.at, use.position)


def _shown(use: ToolUse) -> str:
    if use.added:
        return f"an edit of {', '.join(use.added)}"
    return use.mcp_tool or use.command.strip().partition("\n")[0]
