"""memem's commands. Each is one function: typer makes flags of its signature, and `--json` prints what it returns."""

import re
import sys
from collections.abc import Callable, Collection
from itertools import pairwise

import typer
from typer.core import TyperOption

from memem_site.management import miner, notes, report, running, searching, vault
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
    "recall": searching.recall,
    "brief": searching.brief,
    "why": searching.why,
    "recent": searching.recent,
    "transcripts": searching.transcripts,
    "mine": miner.mine,
    "forget": miner.forget,
    "exclude": miner.exclude,
    "report": report.report,
    "import": vault.import_path,
    "export": vault.export,
    "share": vault.share,
    "rename": vault.rename,
    "sync": vault.sync,
}
COMMANDS = LISTED | {"work": running.work}
_TAKING_FREE_TEXT = ("save", "recall", "brief", "transcripts")  # which may begin with a dash
_FLAG = re.compile(r"--?[a-z][a-z-]*(=\S*)?", re.IGNORECASE)


def run(name: str, words: list[str]) -> None:
    """Parse the words and run the command of this name. A usage error, or a failure in part, exits the process."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(epilog="With --json, it prints one JSON value and nothing else.")(COMMANDS[name])
    command = typer.main.get_command(app)
    end = words.index("--") if "--" in words else len(words)
    front, literal = words[:end], words[end:]
    terminal.begin(as_json="--json" in front)
    parsed = ["--help" if word == "-h" else word for word in front if word != "--json"] + literal
    # Such a text is told from a mistyped flag by its shape, as in "--force is banned".
    has_dashed_text = any(word.startswith("-") and not _FLAG.fullmatch(word) for word in front)
    allow_unknown = has_dashed_text and name in _TAKING_FREE_TEXT
    taking_values = [each.opts[0] for each in command.params if isinstance(each, TyperOption) and not each.is_flag]
    try:
        _require_values(front, taking_values)
        with command.make_context(f"memem {name}", parsed, ignore_unknown_options=allow_unknown) as call:
            terminal.audience.admit(call.params)
            terminal.finish(command.invoke(call))
    except typer.Exit:  # after --help
        return
    except typer.TyperException as error:
        terminal.fail(error.format_message().removeprefix("Invalid value: ").replace("Value error, ", ""))
        sys.exit(error.exit_code)
    except MememError as error:
        error.args = (terminal.audience.screened(str(error)),)  # it may name a note
        raise
    if erasures.is_unfinished():  # the command brought one in from the vault, or made one due
        erasing.finish()
    if terminal.exit_code:
        sys.exit(terminal.exit_code)


def _require_values(words: list[str], options: Collection[str]) -> None:
    """Refuse `--project $EMPTY --dry-run`, in which typer would take the second flag for the project, and go ahead."""
    for word, following in pairwise(words):
        if word in options and _FLAG.fullmatch(following):
            raise typer.BadParameter(f"{word} needs a value, and {following} is a flag")
