"""The commands that mine sessions, forget them, or keep them out."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from django.template.defaultfilters import pluralize
from typer import Argument, BadParameter, Option

from hooks.client import launch
from memem_site.management.terminal import DryRun, Yes, terminal
from memem_site.operations import erasing, excluding
from mining import services as mining_services
from mining import worker
from mining.lessons.chunks import Estimate
from mining.llm import gateway
from mining.services import MineReport, MineRequest


def mine(
    transcripts: Annotated[list[Path], Argument()] = [],  # noqa: B006  typer makes a new list
    history: Annotated[bool, Option("--history", help="Also sessions from before installation")] = False,
    again: Annotated[bool, Option("--again", help="Also what an older memem missed in mined sessions")] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    retry: Annotated[bool, Option("--retry", help="Also failed and parked sessions")] = False,
    background: Annotated[bool, Option("--background", help="Leave the mining to the server")] = False,
    pause: Annotated[bool, Option("--pause", help="Stop mining until --resume")] = False,
    resume: Annotated[bool, Option("--resume")] = False,
) -> MineReport:
    """Mine the sessions that have settled, or the transcripts named."""
    if pause and resume:
        raise BadParameter("give either --pause or --resume")
    if pause or resume:
        return _say_mined(mining_services.report() if dry_run else mining_services.set_paused(pause))

    def approve(cost: Estimate) -> bool:
        _say_estimate(_on_own_route(cost))
        return yes or not cost.calls or terminal.confirm("Mine them?")

    request = MineRequest(
        transcripts, history=history, again=again, retry=retry, background=background, dry_run=dry_run
    )
    report = mining_services.mine(request, approve=approve, progress=terminal.progress)
    if report.estimate:
        report.estimate = _on_own_route(report.estimate)
    if report.dry_run and report.estimate:
        _say_estimate(report.estimate)
        return report
    if background and (keys := mining_services.keys_for_server()):
        status, _ = launch.require_server().request("POST", "/keys", json.dumps({"keys": keys}).encode(), 60)
        if status != 204:
            terminal.fail(f"The server did not take this terminal's keys (status {status}). Run `memem mine` instead.")
    return _say_mined(report)


def _on_own_route(cost: Estimate) -> Estimate:
    """Return the estimate without the names of projects that the audience may not know."""
    shown = {project: routes for project, routes in cost.destinations.items() if terminal.asker.may_enter(project)}
    if len(shown) < len(cost.destinations):
        shown["other projects"] = ["their own routes, which this command names in a terminal"]
    return replace(cost, destinations=shown)


def _say_estimate(cost: Estimate) -> None:
    if not cost.sessions:
        terminal.say("To mine: nothing.")
    elif gateway.backend_for():
        places = [f"  {project}: {'; '.join(routes)}" for project, routes in cost.destinations.items()]
        terminal.say(f"To mine: {cost}. Each project's text goes through:", *places)
    else:
        terminal.say(f"To mine by rules: {cost.sessions:,} session{pluralize(cost.sessions)}.")


def _say_mined(report: MineReport) -> MineReport:
    terminal.say(
        f"Sessions mined: {report.sessions:,} · new memories: {report.created:,} · model calls: {report.model_calls:,}"
        f" · waiting: {report.waiting:,} · failed: {report.failed:,}",
        f"{report.miner.detail} {report.miner.fix}".strip(),
    )
    if report.history > report.again:
        terminal.say(f"Earlier sessions: {report.history:,}. `memem mine --history` mines them.")
    if report.again:
        terminal.say(f"Mined sessions with newly read text: {report.again:,}. `memem mine --again` mines that.")
    return report


def forget(
    session: Annotated[str, Argument(help="Its id, or the first eight characters")] = "", project: str = ""
) -> object:
    """Erase the stored dialogue of a session or a project, and never read it again. Memories stay."""
    if bool(session) == bool(project):
        raise BadParameter("give either a session or --project")
    worker.read_what_is_new(wait=True)  # an unread session's project is not known yet
    count = erasing.forget_project(project) if project else erasing.forget_sessions([erasing.find_session(session)])
    terminal.say(f"Sessions forgotten: {count:,}. The agent's own transcript files are untouched.")
    return {"sessions": count}


def exclude(
    name: Annotated[str, Argument(metavar="[PROJECT]", help="With no argument, list what is excluded")] = "",
    folder: Annotated[list[str], Option(help="In quotes, such as '~/clients/*'", metavar="GLOB")] = [],  # noqa: B006
    off: Annotated[bool, Option("--off", help="Lift the exclusion")] = False,
) -> excluding.Excluded:
    """Keep a project or folders out of memem for good: not read, mined or searched, and sent to no model."""
    if name.startswith(("/", "~", "./", "../")) or name in (".", "..") or "*" in name:
        if folder:
            raise BadParameter("put the glob in quotes, or the shell expands it")
        name, folder = "", [name]
    if name or folder:
        terminal.say(*excluding.change(name, folder, off=off))
    elif off:
        raise BadParameter("--off needs a project or --folder")
    whole = excluding.current()
    now = replace(whole, projects=[each for each in whole.projects if terminal.asker.may_enter(each)])
    if not terminal.asker.may_enter(""):  # there are several routes, and a folder may be any project's
        now = replace(now, folders=[], not_understood={})
    lines = [f"project  {project}" for project in now.projects]
    lines += [f"folder   {entry}" for entry in now.folders]
    lines += [f"not understood, so nothing is mined: {entry} ({why})" for entry, why in now.not_understood.items()]
    if now != whole:
        lines.append("What may belong to another route is listed only in a terminal.")
    terminal.say(*lines or ["Nothing is excluded."])
    return now
