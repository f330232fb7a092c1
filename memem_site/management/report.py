"""`memem report`."""

import re
import shutil
from collections.abc import Sequence
from typing import Annotated

from django.template.defaultfilters import pluralize
from django.utils import timezone
from rich.cells import cell_len, set_cell_size

from memem_site.management.parsing import Arg, UsageError, command, positive
from memem_site.management.sessions import FirstDay, OwnProject, own_scope
from memem_site.management.terminal import Terminal
from memem_site.operations import reporting
from memem_site.operations.reporting import Occasion, Recurring, Report
from memories.errors import MememError
from memories.exchange.syncing import catch_up
from mining import health, worker
from mining.lessons import habits
from mining.llm import choice, routing

_SHOWN = 5
_FOLDERS = re.compile(r"(?<!\S)(?:[\w.~-]*/){3,}")  # they would leave no room for the error


@command("report")
def report(
    terminal: Terminal,
    *,
    project: OwnProject = "",
    since: FirstDay = None,
    limit: Annotated[int, Arg("rows in each list; default: 5, or 100 with --json", parse=positive)] = 0,
    open: Annotated[str, Arg("list the sessions behind a row", metavar="KEY")] = "",
    learn: Annotated[bool, Arg("make notes of the top five that have none")] = False,
    yes: Annotated[bool, Arg("do not ask before learning")] = False,
) -> Report | dict[str, object]:
    """Show what you keep asking for, what keeps failing, how rules fare, and what memem cost."""
    catch_up()
    worker.read_what_is_new(wait=True)
    name = own_scope(project)
    if learn:
        return _learn(terminal, name, yes=yes)
    if open:
        occasions = reporting.sessions_behind(open, name, since, is_shown=terminal.audience.may_see)
        _say(terminal, [line for each in occasions for line in _occasion_lines(each)] or ["No session."])
        return {"sessions": occasions}
    most = limit or (reporting.MOST if terminal.as_json else _SHOWN)
    found = reporting.report(name, since, most=most, is_shown=terminal.audience.may_see)
    _say(terminal, report_lines(found))
    return found


def report_lines(found: Report) -> list[str]:
    period = f" since {found.since}" if found.since else ""
    lines = [f"{found.project or 'All projects'}: {found.sessions:,} session{pluralize(found.sessions)}{period}"]
    for heading, rows in (("You keep asking for", found.requests), ("What keeps failing", found.failures)):
        lines += ["", f"{heading} (sessions, key)", *_recurring_lines(rows, with_project=not found.project)]
    lines += ["", "Rules (kept, broken, stopped, key)"]
    lines += [f"{each.kept:5} {each.broken:4} {each.stopped:4}  {each.id:.8}  {each.title}" for each in found.rules]
    if not found.rules:
        lines.append("  No rule has been due.")
    cost = found.cost
    lines += [
        "",
        "Cost",
        f"  {cost.calls:,} model call{pluralize(cost.calls)}, "
        f"{cost.input_tokens:,} tokens in and {cost.output_tokens:,} out",
        f"  {cost.characters:,} characters given to {cost.sessions:,} session{pluralize(cost.sessions)}"
        f" (key: {reporting.GIVEN})",
        "",
        "`memem report --open KEY` lists the sessions behind a count.",
    ]
    if any(not each.note and each.sessions >= habits.SESSIONS for each in [*found.requests, *found.failures]):
        which = "" if found.project else " --project P"
        lines.append(f"`memem report{which} --learn` makes notes of the top five, in one call.")
    return lines


def _recurring_lines(rows: Sequence[Recurring], *, with_project: bool) -> list[str]:
    lines = []
    width = max((len(each.key) for each in rows), default=0)
    for each in rows:
        project = f"{each.project}: " if with_project else ""
        text = _FOLDERS.sub("…/", each.text)
        lines.append(f"{each.sessions:5}  {each.key:{width}}  {project}{text}")
        if each.note:
            lines.append(f"       note {each.note:.8}, {each.trend}")
    return lines or ["  Nothing has come in two sessions."]


def _occasion_lines(occasion: Occasion) -> list[str]:
    turn = f"  turn {occasion.turn}" if occasion.turn else ""
    return [
        f"{timezone.localdate(occasion.time)}  {occasion.session:.8}{turn}  {occasion.title}",
        f"    {occasion.what}",
    ]


def _say(terminal: Terminal, lines: list[str]) -> None:
    """Print each line cut to the terminal's width, in which a Chinese character takes two columns."""
    width = max(shutil.get_terminal_size().columns, 80)
    for line in map(terminal.audience.screened, lines):
        terminal.say(line if cell_len(line) <= width else f"{set_cell_size(line, width - 1).rstrip()}…")


def _learn(terminal: Terminal, project: str | None, *, yes: bool) -> dict[str, object]:
    if not project:
        raise UsageError("--learn needs --project, or a project's folder")
    health.require_readable_files()
    route = routing.of_project(project)
    question = f"Send examples from {project}'s sessions through {choice.destination(route)}?"
    if choice.backend_for(route) and not (yes or terminal.confirm(question)):
        raise MememError("Nothing was sent.")
    with worker.in_foreground():
        notes = habits.learn(project)
    lines = [f"{note.short_id}  {note.title}" for note in notes]
    terminal.say(f"Learned: {len(notes)}." + (" `memem undo` takes that back." if notes else ""), *lines)
    return {"learned": [{"id": note.id, "title": note.title} for note in notes]}
