"""What all of memem's commands share: --json, progress, questions and one-line failures."""

import json
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.core.management import base
from django.core.serializers.json import DjangoJSONEncoder

from memories.errors import MememError, VaultUnavailableError
from memories.importers import original
from memories.storage import rescan
from memories.system import deferred, state

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class BaseCommand(base.BaseCommand):
    """`run` does the work and returns what --json prints; `show` puts that into words."""

    requires_system_checks = []
    suppressed_base_arguments = {
        *(
            "--version",
            "--verbosity",
            "--settings",
            "--pythonpath",
            "--traceback",
            "--no-color",
            "--force-color",
        )
    }
    quiet = False

    def arguments(self, parser: ArgumentParser) -> None:
        pass

    def run(self, **options: Any) -> Any:
        raise NotImplementedError

    def show(self, result: Any) -> None:
        raise NotImplementedError

    def exit_code(self, result: Any) -> int:
        return 0

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.arguments(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON value and nothing else")

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> base.CommandParser:
        parser = super().create_parser(prog_name, subcommand, **options)
        parser.print_usage = lambda file=None: None  # type: ignore[method-assign]  # an error is one line
        return parser

    def handle(self, *args: Any, **options: Any) -> None:
        self.quiet = options["json"]
        result = self.run(**options)
        deferred.run()
        if self.quiet:
            self.say(json.dumps(result, cls=DjangoJSONEncoder, ensure_ascii=False))
        else:
            self.show(result)
        if code := self.exit_code(result):
            sys.exit(code)

    def say(self, *lines: str) -> None:
        # A note's text must not be able to send escape sequences to the terminal.
        self.stdout.write(_CONTROL.sub("", "\n".join(lines)))
        self.stdout.flush()

    def confirm(self, question: str) -> bool:
        question = _CONTROL.sub("", question)
        if not sys.stdin.isatty():
            if not self.quiet:
                sys.stderr.write(f"{question} [y/N]\n")
            if not (answer := sys.stdin.readline()):
                raise MememError("Nobody is there to answer; add --yes to go ahead.")
        else:
            sys.stderr.write(f"{question} [y/N] ")
            answer = input()
        return answer.strip().lower() in ("y", "yes", "是")

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int], None]]:
        """A bar on stderr, where that is a terminal."""
        if self.quiet or not sys.stderr.isatty():
            yield lambda done, total: None
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)


def positive(text: str) -> int:
    if not 0 < int(text) <= 10**6:
        raise ValueError(text)
    return int(text)


def catch_up() -> None:
    """See the latest edits to the vault, unless a running server already does."""
    if not state.is_held("server"):
        with suppress(VaultUnavailableError):  # `status` reports it, and the mirror still answers
            if rescan.sync():
                original.adopt_state()
