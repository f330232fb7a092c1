"""How a command speaks and asks: text or `--json`, questions, progress and the exit code."""

import json
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from django.core.serializers.json import DjangoJSONEncoder
from pydantic import TypeAdapter
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Option

from memem_site.management.audience import Audience
from memories.errors import MememError
from memories.safety.redaction import each_text
from memories.system import deferred

Yes = Annotated[bool, Option("--yes", help="Go ahead without asking")]
DryRun = Annotated[bool, Option("--dry-run", help="Only show what would happen")]
Limit = Annotated[int, Option(min=1, max=10**6)]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # dropped, so that a note cannot send escape sequences


class Terminal:
    def begin(self, *, as_json: bool) -> None:
        """Get ready for a command."""
        self.as_json = as_json
        self.exit_code = 0
        self.audience = Audience()
        self.asker = self.audience.asker

    def say(self, *lines: str, end: str = "\n") -> None:
        """Print the lines, if there are any, unless `--json` was given."""
        if lines and not self.as_json:
            print(self._shown("\n".join(lines)).removesuffix("\n"), end=end, flush=True)

    def fail(self, cause: str) -> None:
        """Name the cause on stderr and exit with 1 in the end. The result is still printed."""
        print(self._shown(f"memem: {cause}"), file=sys.stderr)
        self.exit_code = 1

    def confirm(self, question: str) -> bool:
        if sys.stdin.isatty():
            print(self._shown(f"{question} [y/N]"), end=" ", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()):
            raise MememError(f"{question} Nobody is there to answer; add --yes to go ahead.")
        return answer.strip().lower() in ("y", "yes", "是")

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int], None]]:
        """Show a bar on stderr, if that is a terminal. Yields a function that takes `done` and `total`."""
        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
        is_unseen = self.as_json or not sys.stderr.isatty()
        with Progress(
            *columns, console=Console(stderr=True, quiet=is_unseen), transient=True, disable=is_unseen
        ) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)

    def finish(self, result: object) -> None:
        """Do the work that the command put off, and print its result if `--json` was given."""
        deferred.run()
        if self.as_json:
            plain = each_text(TypeAdapter(object).dump_python(result), self.audience.screened)
            print(_CONTROL.sub("", json.dumps(plain, cls=DjangoJSONEncoder, ensure_ascii=False)), flush=True)

    def _shown(self, text: str) -> str:
        return _CONTROL.sub("", self.audience.screened(text))


terminal = Terminal()


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")
