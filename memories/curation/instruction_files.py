"""The lines of the user's instruction files, such as CLAUDE.md, and the edit of one line that Review offers."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from memories.errors import ConflictError, MememError
from memories.projects import store
from memories.system.files import decode, encoding_of, write_atomically

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md")
_MAX_BYTES = 200_000
_LONGEST_LINE = 1000
_INCLUDE = re.compile(r"(?<!\S)@([\w./-]+\.md)\b")
# `memem share` keeps its own blocks up to date, and the agent reads no comments.
_NOT_THE_USERS = re.compile(r"(?s)<!-- memem:begin.*?memem:end -->|<!--.*?-->|\A---\n.*?\n---$", re.MULTILINE)


@dataclass(frozen=True)
class Line:
    file: Path
    text: str
    is_code: bool  # it is in a fenced block


class LineEdit(BaseModel):
    """A line and what it would become. It is found by its text, since the rest of the file may change."""

    file: Path
    old: str
    new: str
    fingerprint: str = ""  # of the note that the new line was worded from

    @property
    def number(self) -> int:
        """The line's number, or 0 if the file no longer has it."""
        lines = _text_of(self.file).split("\n")
        return lines.index(self.old) + 1 if self.old in lines else 0

    @property
    def diff(self) -> str:
        before = _text_of(self.file).removesuffix("\n").split("\n")
        after = [self.new if line == self.old else line for line in before]
        return "\n".join(difflib.unified_diff(before, after, str(self.file), str(self.file), n=2, lineterm=""))

    def reversed(self) -> "LineEdit":
        return LineEdit(file=self.file, old=self.new, new=self.old)

    def write(self) -> None:
        """Change the line. The file keeps its encoding and its line ends, and nothing is staged or committed."""
        if not self.number:
            raise ConflictError(f"That line of {self.file} has changed since, so nothing was written.")
        try:
            data = self.file.read_bytes()
            codec = encoding_of(data)
            parts = re.split(r"(\r\n|\r|\n)", data.decode(codec))
            write_atomically(self.file, "".join(self.new if part == self.old else part for part in parts).encode(codec))
        except OSError as error:
            raise MememError(f"{self.file} cannot be written: {error.strerror}") from None


def of_project(project: str) -> list[Path]:
    """Return the instruction files at the top of the project's clones or plain folder, with those that they include."""
    record = store.current()
    roots = {each.main_folder for each in record.checkouts_of(project).values()}
    claimed = [key for key, name in record.directory.repositories.items() if name == project and key.startswith("/")]
    files = []
    for root in sorted(each.resolve() for each in roots or map(Path, claimed)):
        named = [*(root / name for name in _NAMES), *sorted(root.glob(".claude/rules/**/*.md"))]
        named += [file.parent / name for file in named for name in _INCLUDE.findall(_text_of(file))]
        # A link or an include may lead out of the repository, to a file that is not this project's to change.
        files += [file.resolve() for file in named if _text_of(file) and file.resolve().is_relative_to(root)]
    return list(dict.fromkeys(files))


def lines_in(file: Path) -> Iterator[Line]:
    """Yield the lines that say something to the agent."""
    text = _text_of(file)
    whole_lines = set(text.split("\n"))
    is_code = False
    for line in _NOT_THE_USERS.sub("", text).split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            is_code = not is_code
        elif line.strip() and line in whole_lines and len(line) <= _LONGEST_LINE and not line.startswith("#"):
            yield Line(file, line, is_code)


def _text_of(file: Path) -> str:
    try:
        return decode(file.read_bytes()) if file.is_file() and file.stat().st_size <= _MAX_BYTES else ""
    except (OSError, ValueError):
        return ""
