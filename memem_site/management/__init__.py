"""memem's commands. Each is one function: typer makes flags of its signature, and `--json` prints what it returns."""

import sys
from collections.abc import Callable

import typer

from memem_site.management import notes, running, sessions, vault
from memem_site.management.terminal import terminal
from memem_site.operations import erasing
from memories.errors import MememError
from memories.vault import erasures

LISTED: dict[str, Callable[..., object]] = {
    "serve": running.serve,
    "stop": running.stop,
    "open": running.open_admin,
    "status": running.show_status,
    "doctor": running.run_doctor,
    "setup": running.setup,
    "demo": running.demo,
    "mcp": running.mcp,
    "connect": running.connect,
    "disconnect": running.disconnect,
    "uninstall": running.uninstall,
    "save": notes.save,
    "list": notes.list_memories,
    "show": notes.show,
    "edit": notes.edit,
    "deprecate": notes.deprecate,
    "restore": notes.restore,
    "delete": notes.delete,
    "pin": notes.pin,
    "guard": notes.guard,
    "review": notes.review_waiting,
    "events": notes.list_events,
    "undo": notes.undo,
    "recall": sessions.recall,
    "brief": sessions.brief,
    "why": sessions.why,
    "recent": sessions.recent,
    "transcripts": sessions.transcripts,
    "mine": sessions.mine,
    "forget": sessions.forget,
    "exclude": sessions.exclude,
    "report": sessions.report,
    "import": vault.import_path,
    "export": vault.export,
    "share": vault.share,
    "rename": vault.rename,
    "sync": vault.sync,
}
COMMANDS = LISTED | {"work": running.work}
_TAKING_FREE_TEXT = ("save", "recall", "brief", "transcripts")  # which may begin with a dash


def run(name: str, words: list[str]) -> None:
    """Parse the words and run the command of this name. A usage error, or a failure in part, exits the process."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(epilog="With --json, it prints one JSON value and nothing else.")(COMMANDS[name])
    command = typer.main.get_command(app)
    terminal.begin(as_json="--json" in words)
    words = ["--help" if word == "-h" else word for word in words if word != "--json"]
    try:
        with command.make_context(f"memem {name}", words, ignore_unknown_options=name in _TAKING_FREE_TEXT) as call:
            terminal.audience.admit(call.params)
            terminal.finish(command.invoke(call))
    except typer.Exit:  # after --help
        return
    except typer.TyperException as error:
        terminal.fail(error.format_message())
        sys.exit(error.exit_code)
    except MememError as error:
        error.args = (terminal.audience.screened(str(error)),)  # it may name a note
        raise
    if erasures.is_unfinished():  # the command brought one in from the vault, or made one due
        erasing.finish()
    if terminal.exit_code:
        sys.exit(terminal.exit_code)
