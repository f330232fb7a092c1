"""The `memem` command. It imports the rest late, so that it can first decide whose code and settings count."""

import gc
import locale
import os
import sys
from collections.abc import Sequence
from pathlib import Path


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
    elif words == ["mcp"]:  # Django would only delay its start
        serve_mcp()
    elif words[:1] == ["demo"]:
        from memem_site.demo import throwaway_home

        with throwaway_home():
            _run_with_django(words)
    else:
        _run_with_django(words)


def serve_mcp() -> None:
    try:
        from hooks.bridge import main as serve
    except ImportError as error:  # a failure here would make Claude Code skip the server for 15 minutes
        print(f"memem: the MCP tools are unavailable: {error}", file=sys.stderr)
        from hooks.client.placeholder import main as serve
    serve()


def _run_with_django(words: list[str]) -> None:
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "memem_site.settings"  # not that of the user's own Django project
    django.setup()
    from django.core import management

    from memem_site import database
    from memem_site.management.parsing import all_commands
    from memories.errors import MememError

    commands = all_commands()
    if words in ([], ["help"], ["--help"], ["-h"]):
        print("usage: memem COMMAND [--help]\n")
        for command in commands.values():
            if command.is_listed:
                print(f"  {command.name:12} {command.help}")
        return
    name, *arguments = [words[1], "--help"] if words[0] == "help" else words
    gc.freeze()  # what is loaded by now stays, and need not be walked at every collection
    if name in commands:
        database.run_with(lambda: commands[name].run(arguments), name=name)
    elif name in management.get_commands():
        database.run_with(lambda: management.execute_from_command_line(["memem", name, *arguments]))
    else:
        raise MememError(f"{name} is not a command; `memem help` lists them")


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
