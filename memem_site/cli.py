"""The `memem` command. It imports the rest late, so that it can first decide whose code and settings count."""

import fnmatch
import gc
import io
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

# The original memem's flags, as our commands.
ORIGINAL_FLAGS = {
    "--status": "status",
    "--doctor": "doctor",
    "--events": "events",
    "--recall": "recall",
    "--recall-smart": "brief",
    "--assemble-context": "brief",
    "--mine-session": "mine",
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
    if not words or words[0] not in ORIGINAL_FLAGS:
        return words
    flag, *rest = words
    options = [word for word in rest if word == "--json"]
    rest = [word for word in rest if word != "--json"]
    values = list(takewhile(lambda word: not word.startswith("--"), rest))
    options += rest[len(values) :]
    if flag == "--mine-session" and not values:  # `mine` alone would mine them all
        sys.exit(f"memem: {flag} needs a transcript")
    if flag.startswith("--recall") and values:
        values = [" ".join(values)]
    elif flag == "--assemble-context" and values[1:]:
        values = [values[0], f"--project={' '.join(values[1:])}"]
    return [*ORIGINAL_FLAGS[flag].split(), *values, *options]


def _dispatch(words: list[str]) -> None:
    match words:
        case ["--version"]:
            from hooks import __version__

            print(f"memem {__version__}")
        case [] | ["help" | "--help" | "-h"]:
            _run("help", [])
        case ["help", name, *_]:
            _run(name, ["--help"])
        case ["--json", name, *arguments] if name != "--json":
            _dispatch([name, "--json", *arguments])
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


def _run(name: str, arguments: list[str]) -> None:
    """Run one of memem's commands, or else one of Django's, such as `check` or `qcluster`."""
    gc.disable()  # what loads here stays, so collecting it, now or later, would only cost time
    os.environ["DJANGO_SETTINGS_MODULE"] = "memem_site.settings"  # not that of the user's own Django project
    import django
    from django.core.management import execute_from_command_line, get_commands

    django.setup()
    from memem_site import database, management

    gc.freeze()
    gc.enable()
    if name == "help":
        print("usage: memem COMMAND [--help]\n")
        for listed, function in management.LISTED.items():
            print(f"  {listed:12} {function.__doc__}")
    elif name in management.COMMANDS:
        database.run_with(lambda: management.run(name, arguments), name=name)
    elif name == "makemigrations":  # the models are ahead of the migrations, so no database can be made ready
        execute_from_command_line(["memem", name, *arguments])
    elif name in get_commands():
        database.run_with(lambda: execute_from_command_line(["memem", name, *arguments]))
    else:
        sys.exit(f"memem: {name} is not a command; `memem help` lists them")


@contextmanager
def _throwaway_home() -> Iterator[None]:
    """Point the settings, before they load, at a temporary folder with the demo's sessions and no model."""
    with tempfile.TemporaryDirectory(prefix="memem-demo-") as folder:
        for name in fnmatch.filter(os.environ, "MEMEM_*"):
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
