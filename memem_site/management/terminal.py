"""How a command speaks and asks: text or `--json`, questions, progress and the exit code."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.core.serializers.json import DjangoJSONEncoder
from pydantic import TypeAdapter

from memem_site.management.audience import Audience
from memories.errors import MememError
from memories.safety.redaction import each_text
from memories.system import deferred

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class Terminal:
    as_json: bool
    exit_code: int = 0
    audience: Audience = field(default_factory=Audience)

    def say(self, *lines: str, end: str = "\n") -> None:
        """Print the lines, unless `--json` was given."""
        if not self.as_json:
            print(self._shown("\n".join(lines)).removesuffix("\n"), end=end, flush=True)

    def fail(self, cause: str) -> None:
        """Name the cause on stderr and exit with 1 in the end. The result is still printed."""
        print(self._shown(f"memem: {cause}"), file=sys.stderr)
        self.exit_code = 1

    def confirm(self, question: str) -> bool:
        prompt = self._shown(f"{question} [y/N]")
        if sys.stdin.isatty():
            print(prompt, end=" ", file=sys.stderr, flush=True)
        elif not self.as_json:
            print(prompt, file=sys.stderr)
        if not (answer := sys.stdin.readline()):
            raise MememError("Nobody is there to answer; add --yes to go ahead.")
        return answer.strip().lower() in ("y", "yes", "是")

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int], None]]:
        """Show a bar on stderr, if that is a terminal. Yields a function that takes `done` and `total`."""
        if self.as_json or not sys.stderr.isatty():
            yield lambda done, total: None
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)

    def finish(self, result: object) -> None:
        """Do the work that the command put off, and print its result if `--json` was given."""
        deferred.run()
        if self.as_json:
            plain = each_text(TypeAdapter(object).dump_python(result), self.audience.screened)
            print(_printable(json.dumps(plain, cls=DjangoJSONEncoder, ensure_ascii=False)), flush=True)

    def _shown(self, text: str) -> str:
        return _printable(self.audience.screened(text))


def _printable(text: str) -> str:
    """Drop control characters, so that a note's text cannot send escape sequences to the terminal."""
    return _CONTROL.sub("", text)
