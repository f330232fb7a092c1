"""The `memem` command. It imports the rest late, so that it can first decide whose code and settings count."""

import gc
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

# The original memem's flags, as our commands. Each {} takes one argument, and the last takes all that are left.
ORIGINAL_FLAGS = {
    "--status": "status",
    "--doctor": "doctor",
    "--events": "events",
    "--recall": "recall {}",
    "--recall-smart": "brief {}",
    "--assemble-context": "brief {} --project={}",
    "--mine-session": "mine {}",
    "--mine-all": "mine --history",
    "--rebuild-index": "sync --rebuild",
    "--rebuild-playbooks": "sync --rebuild",
    "--rebuild-search-index": "sync --rebuild",
    "--miner-start": "mine --resume",
    "--miner-stop": "mine --pause",
    "--miner-status": "status",
}


def main(arguments: Sequence[str] | None = None) -> None:
    # A project on the path may have a `memories` or `hooks` package of its own.
    sys.path.insert(0, str(PACKAGE.parent))
    from memories.errors import MememError

    words = list(sys.argv[1:] if arguments is None else arguments)
    _require_utf8(words)
    try:
        _dispatch(translate_original_flags(words))
    except MememError as error:
        sys.exit(f"memem: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `memem events | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _require_utf8(words: list[str]) -> None:
    """Refuse to garble text. Obsidian and the agents name files in UTF-8, as Python does under LANG=C too."""
    if sys.getfilesystemencoding() != "utf-8":
        sys.exit("memem: the locale is not UTF-8; set PYTHONUTF8=1, or run ./bootstrap.sh")
    try:
        "".join(words).encode()
    except UnicodeEncodeError:
        sys.exit("memem: an argument is not UTF-8; set the terminal to UTF-8")
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def translate_original_flags(words: list[str]) -> list[str]:
    """Turn a call such as `--recall two words` into `recall "two words"`. Our own commands pass unchanged."""
    if not words or not words[0].startswith("--") or words[0] in ("--help", "--version"):
        return words
    flag, *rest = words
    if flag not in ORIGINAL_FLAGS:
        sys.exit(f"memem: {flag} has no counterpart here; `memem help` lists the commands")
    template = ORIGINAL_FLAGS[flag].split()
    slots = [part for part in template if "{}" in part]
    options = [word for word in rest if word.startswith("--")]
    values = [word for word in rest if word not in options]
    if slots and not values:
        sys.exit(f"memem: {flag} needs an argument")
    last = len(slots) - 1
    if values[last:]:
        values[last:] = [" ".join(values[last:])]
    filled = [slot.format(value) for slot, value in zip(slots, values, strict=False)]
    return [part for part in template if part not in slots] + filled + options


def _dispatch(words: list[str]) -> None:
    match words:
        case ["--version"]:
            from hooks import __version__

            print(f"memem {__version__}")
        case [] | ["help" | "--help" | "-h"]:
            _list_commands()
        case ["help", name, *_]:
            _run(name, ["--help"])
        case ["mcp"]:  # Django would only delay its start
            serve_mcp()
        case ["demo", *arguments]:
            with _throwaway_home():
                _run("demo", arguments)
        case [name, *arguments]:
            _run(name, arguments)


def serve_mcp() -> None:
    try:
        from hooks.bridge import main as serve
    except ImportError as error:  # a failure here would make Claude Code skip the server for 15 minutes
        print(f"memem: the MCP tools are unavailable: {error}", file=sys.stderr)
        from hooks.client.placeholder import main as serve
    serve()


def _start_django() -> None:
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "memem_site.settings"  # not that of the user's own Django project
    django.setup()


def _list_commands() -> None:
    _start_django()
    from memem_site.management.parsing import all_commands

    print("usage: memem COMMAND [--help]\n")
    for command in all_commands():
        if command.is_listed:
            print(f"  {command.name:12} {command.help}")


def _run(name: str, arguments: list[str]) -> None:
    """Run one of memem's commands, or else one of Django's, such as `check` or `qcluster`."""
    gc.disable()  # what loads here stays, so collecting it, now or later, would only cost time
    _start_django()
    from django.core import management

    from memem_site import database
    from memem_site.management.parsing import find_command

    command = find_command(name)
    gc.freeze()
    gc.enable()
    if command:
        database.run_with(lambda: _run_own(command.run, arguments), name=name)
    elif name == "makemigrations":  # the models are ahead of the migrations, so no database can be made ready
        management.execute_from_command_line(["memem", name, *arguments])
    elif name in management.get_commands():
        database.run_with(lambda: management.execute_from_command_line(["memem", name, *arguments]))
    else:
        sys.exit(f"memem: {name} is not a command; `memem help` lists them")


def _run_own(run: Callable[[list[str]], None], arguments: list[str]) -> None:
    """Run a command, and then finish the erasures that it brought in from the vault or made due."""
    from memories.vault import erasures

    run(arguments)
    if erasures.is_unfinished():
        from memem_site.operations import erasing

        erasing.finish()


@contextmanager
def _throwaway_home() -> Iterator[None]:
    """Point the settings, before they load, at a temporary folder with the demo's sessions and no model."""
    with tempfile.TemporaryDirectory(prefix="memem-demo-") as folder:
        for name in [name for name in os.environ if name.startswith("MEMEM_")]:
            del os.environ[name]
        os.environ.update(
            MEMEM_DIR=f"{folder}/state",
            MEMEM_OBSIDIAN_VAULT=f"{folder}/vault",
            MEMEM_EXTRA_SESSION_DIRS=str(PACKAGE / "demo_sessions"),
            MEMEM_SEMANTIC="0",
            CLAUDE_CONFIG_DIR=f"{folder}/claude",
            # With these three no agent's CLI is found, so the demo cannot spend anything.
            PATH=folder,
            HOME=folder,
            MEMEM_PROGRAM_DIRS=folder,
        )
        yield


if __name__ == "__main__":
    main()
