"""`memem report`."""

import shutil
from typing import Annotated

from rich.text import Text
from typer import BadParameter, Option

from memem_site.management.searching import Day, OwnProject, own_scope
from memem_site.management.terminal import Yes, terminal
from memem_site.operations import reporting
from memories.errors import MememError
from memories.exchange.syncing import catch_up
from mining import health, worker
from mining.lessons import habits
from mining.llm import gateway, routing


def report(
    project: OwnProject = "",
    since: Day = None,
    limit: Annotated[int, Option(help="Rows in each list; default: 5, or 100 with --json", min=0)] = 0,
    open: Annotated[str, Option(help="List the sessions behind a row", metavar="KEY")] = "",
    learn: Annotated[bool, Option("--learn", help="Make notes of the top five that have none")] = False,
    yes: Yes = False,
) -> reporting.Report | dict[str, object]:
    """Show what you keep asking for, what keeps failing, how rules fare, and what memem cost."""
    catch_up()
    worker.read_what_is_new(wait=True)
    if learn:
        return _learn(own_scope(project), yes=yes)
    if open:
        occasions = reporting.sessions_behind(open, own_scope(project), since, asker=terminal.asker)
        _say_cut("\n".join(map(str, occasions)) or "No session.")
        return {"sessions": occasions}
    most = limit or (reporting.MOST if terminal.as_json else 5)
    found = reporting.report(own_scope(project), since, most=most, asker=terminal.asker)
    _say_cut(str(found))
    return found


def _say_cut(text: str) -> None:
    """Print each line cut to the terminal's width, in which a Chinese character takes two columns."""
    for line in map(Text, terminal.audience.screened(text).splitlines()):
        line.truncate(max(shutil.get_terminal_size().columns, 80), overflow="ellipsis")
        terminal.say(line.plain)


def _learn(project: str | None, *, yes: bool) -> dict[str, object]:
    if not project:
        raise BadParameter("--learn needs --project, or a project's folder")
    health.require_readable_files()
    route = routing.of_project(project)
    question = f"Send examples from {project}'s sessions through {gateway.destination(route)}?"
    if gateway.backend_for(route) and not (yes or terminal.confirm(question)):
        raise MememError("Nothing was sent.")
    with worker.in_foreground():
        notes = habits.learn(project)
    lines = [f"{note.short_id}  {note.title}" for note in notes]
    terminal.say(f"Learned: {len(notes)}." + (" `memem undo` takes that back." if notes else ""), *lines)
    return {"learned": [{"id": note.id, "title": note.title} for note in notes]}
