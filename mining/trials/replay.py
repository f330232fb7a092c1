"""The trial: how rules would have fared in past sessions. It reads the transcripts, and stores nothing."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

from django.db.models import Q
from django.template.defaultfilters import pluralize

from memories import projects
from memories.checks.rules import Checkout, Work, judge_call
from memories.checks.steps import Step, branch_switched_to, operands, resolved
from memories.notes.note import GENERAL, Note
from memories.projects import Scope, scope
from memories.safety.redaction import clean
from mining.models import CHAT, Message, Role, Session, State, TurnKind
from mining.sessions import privacy
from mining.sessions.messages import names_of
from mining.sources import tool_uses
from mining.sources.tool_uses import ToolUse

logger = logging.getLogger(__name__)

MOST_SESSIONS = 200  # of a project, the latest
_MOST_EXAMPLES = 5
_SHOWN_CHARS = 240
_COMMITTED_ON = re.compile(r"(?m)^\[(\S+)(?: \(root-commit\))? [0-9a-f]{7,40}\] ")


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
        for _, trial in tried:
            trial.sessions += 1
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
    return [each for each in sessions.order_by("-modified")[:MOST_SESSIONS] if not privacy.is_excluded(each)]


class _Replay:
    """Takes one session's calls through the rules, as the hooks would have."""

    def __init__(self, session: Session, tried: list[tuple[Note, Trial]]) -> None:
        self._session, self._tried = session, tried
        self._home = scope.as_it_was(session.id, session.cwd, claim=False)
        self._scope_of = cache(self._find_scope)
        self._branches: dict[Path, str] = {}  # by a checkout's root, as git knows only today's
        self._to_be_said = list(session.dialogue().filter(role=Role.USER))
        self._echoes = privacy.echoes_in(session.agent, session.path)
        self._work = Work()

    def run(self, uses: list[ToolUse], copied: set[str]) -> None:
        """`copied` are the ids of the calls that have been judged in the session that this one was forked from."""
        recorded = ""
        for use, following in zip_longest(uses, uses[1:]):
            self._to_be_said = [each for each in self._to_be_said if not _is_before(each, use)]
            if use.branch != recorded:
                recorded = self._branches[self._home.root] = use.branch
            steps = use.steps(self._session.cwd)
            if not any(self._scope_of(folder).excluded for step in steps for folder in step.folders):
                # Never a file's text, nor the rest of a here-document.
                shown = f"an edit of {use.shown}" if use.edits else use.shown.strip().partition("\n")[0]
                self._judge(steps, shown, use, copied)
                self._keep(use.as_done(self._session.cwd))
            prompts = [each for each in self._to_be_said if each.kind in (TurnKind.TEXT, TurnKind.COMMAND)]
            if not following or (prompts and _is_before(prompts[0], following)):
                self._judge(self._work.end_turn(), "the end of a turn", use, copied)

    def _judge(self, steps: list[Step], shown: str, use: ToolUse, copied: set[str]) -> None:
        if use.id in copied:
            return
        committed = _COMMITTED_ON.search(use.output)
        checkout_at = cache(partial(self._checkout_at, committed_on=committed and committed[1]))
        for rule, wrong, _ in judge_call(steps, self._work.steps, checkout_at):
            trial = next(trial for tried, trial in self._tried if tried is rule)
            trial.occasions += 1
            if wrong:
                # What was said in another project, which may be excluded or on another route, stays there.
                said = [each for each in self._to_be_said[:1] if each.project_id in ("", rule.project)]
                said_next = "".join(each.in_full if each.kind == TurnKind.COMMAND else each.text for each in said)
                call, wrong, said_next = map(self._safe, (shown, wrong, said_next))
                trial.breaks.append(Break(self._session.id, use.at, call, wrong, use.refused, said_next))

    def _keep(self, done: list[Step]) -> None:
        """Follow a call's changes, and the commands that switched branch or added a worktree."""
        self._work.add(done)
        for step in done:
            if step.succeeded and (branch := branch_switched_to(step.programs)):
                self._branches[self._checkout_at(step.folder).root] = branch
            elif step.command.argv[:3] == ("git", "worktree", "add"):
                for name in operands(step.command.argv)[2:]:
                    self._branches[resolved(name, step.folder)] = ""

    def _checkout_at(self, folder: Path, committed_on: str | None = None) -> Checkout:
        found = self._scope_of(folder)
        # A worktree that has been removed since may have lain inside another checkout.
        roots = {found.root, *self._branches}
        root = next((each for each in (folder, *folder.parents) if each in roots), found.root)
        branch = committed_on or self._branches.get(root, "")
        names = (*found.projects, GENERAL)
        rules = [rule for rule, _ in self._tried if rule.project in names and rule.only_on_branch in ("", branch)]
        return Checkout(root, branch, rules)

    def _find_scope(self, folder: Path) -> Scope:
        """Outside any repository the session's own rules hold, as they do in the hooks."""
        found = scope.as_it_was(self._session.id, str(folder), claim=False)
        if found.excluded or found.in_repository:
            return found
        return replace(self._home, project=projects.canonical(self._session.project_id or self._home.project))

    def _safe(self, text: str) -> str:
        return " ".join(clean(self._echoes.hide(text)).split())[:_SHOWN_CHARS]


def _is_before(message: Message, use: ToolUse) -> bool:
    return (message.said_at, message.position) < (use.at, use.position)
