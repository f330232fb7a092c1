"""The `memem` command. It imports the rest late, so that it can first decide whose code and settings count."""

import gc
import locale
import os
import sys
from collections.abc import Sequence
from pathlib import Path

COMMANDS = (
    *("serve", "stop", "open", "status", "doctor", "setup", "demo", "mcp", "connect", "disconnect"),
    *("save", "list", "show", "edit", "deprecate", "restore", "delete", "pin", "guard", "review", "events", "undo"),
    *("recall", "brief", "why", "recent", "transcripts", "mine", "forget"),
    *("import", "export", "share", "rename", "sync"),
)
_MCP_HELP = "Serve the MCP tools on standard input and output."


def main(arguments: Sequence[str] | None = None) -> None:
    # A project on the path may have a `memories` or `hooks` package of its own.
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from memem_site.old_flags import translate
    from memories.errors import MememError

    _speak_utf8()
    words = [_as_text(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    try:
        _dispatch(translate(words))
    except MememError as error:
        sys.exit(f"memem: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `memem events | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(words: list[str]) -> None:
    if words == ["--version"]:
        from hooks import __version__

        print(f"memem {__version__}")
    elif words == ["mcp"]:
        try:
            from hooks.bridge import main as serve_mcp
        except ImportError as error:  # a failure here would make Claude Code skip the server for 15 minutes
            print(f"memem: the MCP tools are unavailable: {error}", file=sys.stderr)
            from hooks.placeholder import main as serve_mcp
        serve_mcp()
    elif words[:1] == ["demo"]:
        from memem_site.demo import throwaway_home

        with throwaway_home():
            _manage(words)
    else:
        _manage(words)


def _manage(words: list[str]) -> None:
    import django
    from django.core import management

    from memories.errors import MememError

    os.environ["DJANGO_SETTINGS_MODULE"] = "memem_site.settings"  # not that of the user's own Django project
    django.setup()
    if not words or words in (["help"], ["--help"], ["-h"]):
        print("usage: memem COMMAND [--help]\n")
        for name in COMMANDS:
            app = management.get_commands().get(name)
            print(f"  {name:12} {management.load_command_class(app, name).help if app else _MCP_HELP}")
        return
    if words[0] not in (*management.get_commands(), "help"):
        raise MememError(f"{words[0]} is not a command; `memem help` lists them")
    from memem_site import database

    gc.freeze()  # what is loaded by now stays, and need not be walked at every collection
    database.run_with(lambda: management.execute_from_command_line(["memem", *words]))


def _speak_utf8() -> None:
    """Obsidian and Claude Code name files in UTF-8, whatever the locale says."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="replace")


def _as_text(word: str) -> str:
    """An argument that is not UTF-8 was typed in the locale's encoding."""
    try:
        return os.fsencode(word).decode()
    except UnicodeDecodeError:
        return os.fsencode(word).decode(locale.getencoding(), "replace")


if __name__ == "__main__":
    main()
