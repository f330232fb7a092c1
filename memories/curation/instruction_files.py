"""The lines of instruction files such as CLAUDE.md: which contradict a note, and the edit that Review offers."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

from pydantic import BaseModel

from memories.errors import ConflictError, MememError
from memories.models import Memory
from memories.projects import store
from memories.search.neighbours import looks_contradictory
from memories.search.terms import keywords_in, share_within, terms
from memories.system.files import decode, encoding_of, write_atomically

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md")
_MAX_CHARS = 200_000
_LONGEST_LINE = 1000
_INCLUDE = re.compile(r"(?<!\S)@([\w./-]+\.md)\b")
# `memem share` keeps its own blocks up to date, and the agent reads no comments.
_NOT_THE_USERS = re.compile(r"(?s)<!-- memem:begin.*?memem:end -->|<!--.*?-->|\A---\n.*?\n---$", re.MULTILINE)

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_LINE_MARK = re.compile(r"\s*(?:(?:[-*+>]|\d+[.)])\s+)?")
_REASON = re.compile(r"(?i)\b(?:because|since|as it|so that|which)\b.*|[,，]?(?:因为|否则).*")
_REJECTION = re.compile(
    r"(?i)(?:\b(?:never|do not|don['’]t|must not|avoid|stop|instead of|rather than|no longer|no more|dropped)\b"
    r"|(?:[,(—–] ?|\band )not\b|^no\b|\b(?:moved|switched|migrated) (?:off|away from|from(?=.+ to ))"
    r"|不要|不再|不得|禁止|而不是|不用|别(?=[用再]))"
    r"(?P<what>(?:(?! (?:to|but|and use) | [—–-] |[.:]\s)[^,;()，；。])*)"
)
_FILLER = re.compile(r"(?i)\b(?:us(?:e|es|ing)|run(?:ning)?|ever|again|any ?more|directly|always)\b|使用|^用|运行|了$")
_PRESCRIBES = re.compile(r"(?i)`|\b(?:always|must|should|us(?:e|es|ing)|run|with|prefer|via)\b|用|必须|一律|都要|运行")
_NAME = r"`?(?P<name>[A-Za-z][\w.+-]*\w)`?"
_PREFERRED = re.compile(rf"(?i)(?:\b(?:uses?|with|prefer|to)\s+|(?<![不别要再])用\s*){_NAME}", re.ASCII)
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_MAIN_POINT = 0.4  # of a statement's keywords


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
        lines = text_of(self.file).split("\n")
        return lines.index(self.old) + 1 if self.old in lines else 0

    @property
    def diff(self) -> str:
        before = text_of(self.file).removesuffix("\n").split("\n")
        after = [self.new if line == self.old else line for line in before]
        return "\n".join(difflib.unified_diff(before, after, str(self.file), str(self.file), n=2, lineterm=""))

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
        named += [file.parent / name for file in named for name in _INCLUDE.findall(text_of(file))]
        # A link or an include may lead out of the repository, to a file that is not this project's to change.
        files += [file for file in map(Path.resolve, named) if file.is_relative_to(root) and file.is_file()]
    return list(dict.fromkeys(files))


def lines_in(file: Path) -> Iterator[Line]:
    """Yield the lines that say something to the agent."""
    text = text_of(file)[:_MAX_CHARS]
    whole_lines = set(text.split("\n"))
    is_code = False
    for line in _NOT_THE_USERS.sub("", text).split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            is_code = not is_code
        elif line.strip() and line in whole_lines and len(line) <= _LONGEST_LINE and not line.startswith("#"):
            yield Line(file, line, is_code)


def text_of(file: Path) -> str:
    """Return a file's text, or nothing if it has none that can be read."""
    try:
        return decode(file.read_bytes()) if file.is_file() else ""  # a link may lead to a device
    except (OSError, ValueError):
        return ""


@dataclass(frozen=True)
class _Stance:
    """What a sentence is for, and what it is against."""

    text: str
    affirmed: str
    wanted: frozenset[str]
    rejected: tuple[str, ...]


def corrected(line: Line, memory: Memory) -> str:
    """Return the line as the note would have it, or nothing if their wording shows no clash."""
    for theirs, ours in product(_stances_of(line), _statements_of(memory)):
        phrase = _rejected_by(ours, theirs)
        is_rejected = phrase and (line.is_code or _PRESCRIBES.search(theirs.text) or _is_main_point(phrase, theirs))
        if is_rejected and (swapped := _with_preferred_name(line.text, phrase, ours)):
            return swapped
        clashes = is_rejected or _is_main_point(_rejected_by(theirs, ours), ours) or _differ_in_a_number(theirs, ours)
        if clashes and not line.is_code:
            return reworded(line, memory, theirs.text)
    return ""


def reworded(line: Line, memory: Memory, sentence: str = "") -> str:
    """Return the line with the note's statement in the place of this sentence, or of all its sentences."""
    old = sentence or _LINE_MARK.sub("", line.text, count=1).strip()
    ending = old[-1] if old.endswith((".", "。")) else ""
    return line.text.replace(old, _statements_of(memory)[0].text.rstrip(".。") + ending, 1)


def forbids(line: Line, words: str) -> bool:
    """Return whether the line names these words only to warn against them."""
    return not any(words in stance.affirmed for stance in _stances_of(line))


def _stances_of(line: Line) -> list[_Stance]:
    return list(map(_stance, _SENTENCE_END.split(_LINE_MARK.sub("", line.text, count=1).strip())))


def _statements_of(memory: Memory) -> list[_Stance]:
    """Return a note's title and first sentence. One that takes a side comes first, and a cut title not at all."""
    first = _SENTENCE_END.split(" ".join(memory.content[:1000].split()))[0]
    texts = [first] if first.startswith(memory.title.rstrip("…")) else [memory.title, first]
    return sorted(map(_stance, texts), key=lambda each: not each.rejected)


@lru_cache(maxsize=10_000)
def _stance(sentence: str) -> _Stance:
    claim = _REASON.sub("", sentence.replace("*", ""))
    choices = []
    for phrase in _REJECTION.findall(claim):
        choices += [choice.strip(" `.") for choice in re.split(r" or |或", _FILLER.sub(" ", phrase.strip()))]
    affirmed = _REJECTION.sub(" ", claim)
    return _Stance(sentence, affirmed, frozenset(terms(affirmed)), tuple(filter(keywords_in, choices)))


def _rejected_by(one: _Stance, other: _Stance) -> str:
    """Return a phrase that the one is against and the other is for, with every word of it."""
    for phrase in one.rejected:
        words = set(keywords_in(phrase))
        if words <= other.wanted and not words <= one.wanted:
            return phrase
    return ""


def _is_main_point(phrase: str, stance: _Stance) -> bool:
    return share_within(keywords_in(stance.affirmed), set(terms(phrase))) >= _MAIN_POINT


def _differ_in_a_number(one: _Stance, other: _Stance) -> bool:
    ours, theirs = set(_NUMBER.findall(one.affirmed)), set(_NUMBER.findall(other.affirmed))
    return bool(ours - theirs and theirs - ours) and looks_contradictory(one.affirmed, other.affirmed)


def _with_preferred_name(text: str, phrase: str, statement: _Stance) -> str:
    """Return the text with one name for another, if that is all that the note asks: "use pnpm, not npm"."""
    preferred = _PREFERRED.search(statement.affirmed)
    rejected = re.fullmatch(rf"(?:with )?{_NAME}", phrase, re.ASCII)
    if not (preferred and rejected) or preferred["name"].casefold() in text.casefold():
        return ""
    after = statement.affirmed[preferred.end() :]
    if re.match(r" (?!for|here|in|to|now|only)\w", after, re.ASCII):  # the name goes on: "use merge commits"
        return ""
    name = re.compile(rf"(?<![\w./-]){re.escape(rejected['name'])}(?![\w/-]|\.\w)", re.ASCII | re.IGNORECASE)
    return name.sub(preferred["name"], text) if name.search(text) else ""
