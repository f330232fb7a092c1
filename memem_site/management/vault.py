"""The commands that work on the whole vault: import, export, share, rename and sync."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from django.template.defaultfilters import pluralize
from typer import Argument, Option

from memem_site.management.notes import Ids, find_memories
from memem_site.management.terminal import DryRun, Yes, terminal
from memem_site.operations import exporting, importing, renaming
from memories import queries
from memories.curation import branches, rule_files, tidying
from memories.exchange import original, playbooks
from memories.exchange.syncing import catch_up
from memories.notes.note import GENERAL
from memories.projects.folders import known_project
from memories.search import semantic
from memories.vault import rescan


def import_path(
    path: Path,
    project: Annotated[str, Option(help="Default: the one that the source names, or this folder's")] = "",
    dry_run: DryRun = False,
) -> importing.Imported:
    """Import notes, an agent's rules, auto-memory, a claude-mem database, a chat export, or memem's own export."""
    catch_up()
    with terminal.progress("Importing") as progress:
        result = importing.import_path(
            path.absolute(),
            project=project,
            fallback=known_project(Path.cwd()) or GENERAL,
            dry_run=dry_run,
            asker=terminal.asker,
            progress=progress,
        )
    counts = f"{result.created:,} new · {result.duplicates:,} already known · {len(result.skipped):,} skipped"
    terminal.say(f"{'Would import' if dry_run else 'Imported'}: {counts}")
    if result.sessions:
        terminal.say(f"Sessions: {result.sessions:,}")
    for each in result.skipped:
        terminal.say(f"  {each.source}: {each.reason}")
    if result.held:
        terminal.say(f"Held for review: {result.held:,}. `memem open` shows them.")
    terminal.say(*result.next.splitlines())
    return result


def export(
    path: Path, dialogue: Annotated[bool, Option("--dialogue", help="Add the sessions' stored dialogue")] = False
) -> exporting.Exported:
    """Write the notes and project identities as one archive, which `import` reads back."""
    catch_up()
    exported = exporting.export(path.absolute(), with_dialogue=dialogue, asker=terminal.asker)
    notes = f"{exported.memories:,} note{pluralize(exported.memories)}"
    sessions = f"{exported.sessions:,} session{pluralize(exported.sessions)}"
    terminal.say(f"Wrote {notes} and {sessions} to {exported.path}.")
    for problem in exported.problems:
        terminal.say(f"{problem.path}: {problem.message}.")
    terminal.say("The archive holds your notes' private passages, so keep it to yourself.")
    return exported


def share(
    ids: Ids,
    agents: Annotated[bool, Option("--agents", help="Into AGENTS.md, and not .claude/rules/")] = False,
    remove: Annotated[bool, Option("--remove", help="Take the notes out of the repository again")] = False,
    folder: Annotated[Path, Option(help="The checkout; default: this one")] = Path(),
    dry_run: DryRun = False,
    yes: Yes = False,
) -> dict[str, object]:
    """Write notes into their repository, as rules that teammates' agents load without memem."""
    if remove:
        catch_up()
        plan = rule_files.removal(ids, folder.resolve())
    else:
        memories = find_memories(ids)
        plan = rule_files.plan(memories, rule_files.destination(memories, folder.resolve()), in_agents_md=agents)
    files = [str(edit.file) for edit in plan.edits]
    terminal.say(plan.diff or "The repository already stands so.")
    written = bool(files) and not dry_run and (yes or terminal.confirm(f"Write this into {plan.root}?"))
    if written:
        rule_files.write(plan)
        terminal.say(f"Changed {', '.join(files)}. Nothing is committed; that is yours to do.")
    else:
        terminal.say("Nothing was written.")
    return {"written": written, "files": files, "diff": plan.diff}


def rename(
    old: Annotated[str, Argument(metavar="PROJECT")],
    new: Annotated[str, Argument(metavar="NAME")],
    dry_run: DryRun = False,
    yes: Yes = False,
) -> dict[str, object]:
    """Rename a project, or merge it into one that exists."""
    catch_up()
    plan = renaming.plan(old, new)
    preview = renaming.preview(plan)
    terminal.say(*preview)
    done = not dry_run and (yes or terminal.confirm("Go ahead?"))
    if done:
        plan = renaming.rename(plan.old, plan.new)
        terminal.say(f"{plan.old} is now {plan.new}. `memem undo` takes that back.")
    else:
        terminal.say("Nothing was changed.")
    return asdict(plan) | {"preview": preview, "done": done}


def sync(rebuild: Annotated[bool, Option("--rebuild", help="Read every note again")] = False) -> dict[str, object]:
    """Bring the database up to date with the vault. Returns when every note is searchable."""
    with terminal.progress("Reading notes") as progress:
        rescan.sync(rebuild=rebuild, progress=progress)
    original.adopt_state()
    tidying.record_missing_paths()
    branches.check()
    tidying.run()
    playbooks.refresh()  # those that could not be written when their memories changed
    search = semantic.describe()
    if (search.pending or search.semantic == "off") and (index := semantic.start(download=True)):
        with terminal.progress("Embedding") as progress:
            index.embed_missing(progress=progress)
    counts, problems, search = queries.counts(), queries.problems(), semantic.describe()
    terminal.say("{active:,} active, {deprecated:,} deprecated, {held:,} held".format(**counts))
    if search.semantic != "on":
        terminal.say(f"Search is by keyword: {search.reason}.")
    for problem in problems:
        terminal.say("{path}: {message}".format(**problem))
    return {"memories": counts, "problems": problems, "search": search}
