"""The end of a command that Claude Code ran in the background, from its notification and its output file."""

import os
import re
from pathlib import Path
from typing import NamedTuple

_OUTPUT_END_BYTES = 30_000
_NOTIFICATION = re.compile(
    r"<task-id>(?P<id>\w+)</task-id>\s*(?:<tool-use-id>[^<]*</tool-use-id>\s*)?"
    r"<output-file>(?P<file>[^<\0]*[/\\]tasks[/\\](?P=id)\.output)</output-file>\s*"
    r"<status>(?P<status>completed|failed)</status>\s*<summary>Background command "
)


class EndedCommand(NamedTuple):
    task_id: str
    failed: bool
    file: Path

    def output(self) -> str | None:
        """Return the end of the output, or None if its file, a temporary one, is gone."""
        try:
            if not self.file.is_file():
                return None
            with self.file.open("rb") as opened:
                opened.seek(max(0, opened.seek(0, os.SEEK_END) - _OUTPUT_END_BYTES))
                return opened.read(_OUTPUT_END_BYTES).decode(errors="replace")
        except OSError:
            return None


def ended_commands(prompt: str) -> list[EndedCommand]:
    if not prompt.lstrip().startswith("<task-notification>"):
        return []
    found = _NOTIFICATION.finditer(prompt)
    return [EndedCommand(each["id"], each["status"] == "failed", Path(each["file"])) for each in found]
