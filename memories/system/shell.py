"""The commands that a shell line runs, each as its words. Nothing is expanded, and a broken line gives what it can."""

import re
from dataclasses import dataclass, field

Words = tuple[str, ...]

_MAX_CHARS = 50_000
_MAX_NESTING = 3
_TOKEN = re.compile(
    r"""(?P<redirection>\d?<<<|\d?[<>]&[\d-]*|&?\d?>>?\|?(?!\()|<(?![<(]))
      | <<-?[ \t]*['"\\]?(?P<document>[\w.-]+)['"]?
      | (?P<opening>[$<>]?\()
      | (?P<closing>\))
      | (?P<backtick>`)
      | (?P<separator>[;&|\n])
      | (?P<space>[^\S\n]+)
      | (?P<quote>")
      | '(?P<literal>[^']*)'?
      | \\(?P<escaped>.)
      | (?P<text>[^\s;&|()<>`"'\\$]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_TOKEN = re.compile(
    r"""(?P<opening>\$\() | (?P<backtick>`) | (?P<quote>") | \\(?P<escaped>.) | (?P<literal>[^"`\\$]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "}"}
_SHELLS = {"sh", "bash", "zsh", "dash"}
# Programs that run the rest of their words, with those of their options that take a value.
_WRAPPERS: dict[Words, set[str]] = {
    ("sudo",): {"-u", "-g"},
    ("env",): {"-u", "-C"},
    ("timeout",): {"-s", "-k"},
    ("nice",): {"-n"},
    ("xargs",): {"-I", "-n", "-P"},
    ("npx",): {"-p", "--package"},
    ("uv", "run"): {"--with", "--extra", "--group", "--python"},
    **{(name,): set() for name in ("time", "nohup", "exec", "bunx", "uvx")},
    **{(name, "exec"): set() for name in ("bundle", "pnpm", "npm", "yarn")},
    **{(name, "run"): set() for name in ("poetry", "pipenv", "pdm")},
    **{(name, "-m"): set() for name in ("python", "python3")},
}


def commands_in(line: str, nesting: int = 0) -> list[Words]:
    """Also those that another command runs: `sudo make` gives both `sudo make` and `make`."""
    found = []
    for words in split(line):
        while words:
            found.append(words)
            if nesting < _MAX_NESTING and (script := _script_of(words)):
                found += commands_in(script, nesting + 1)
            words = _unwrapped(words)
    return found


def split(line: str) -> list[Words]:
    """The commands as they are written, without assignments, redirections, comments and here-documents."""
    commands = (_from_program(words) for words in _Reader(line[:_MAX_CHARS]).read())
    return [words for words in commands if words]


@dataclass
class _Command:
    """A command that is being read. One inside brackets or backticks interrupts the one around it."""

    opened_by: str = ""
    words: list[str] = field(default_factory=list)
    word: str | None = None
    in_quotes: bool = False
    redirecting: bool = False  # the next word is a file, not an argument

    def add(self, text: str) -> None:
        self.word = (self.word or "") + text

    def end_word(self) -> None:
        if self.word is None:
            return
        if not self.redirecting:
            self.words.append(self.word)
        self.word, self.redirecting = None, False


class _Reader:
    def __init__(self, line: str) -> None:
        self.line = line
        self.position = 0
        self.open = [_Command()]
        self.documents: list[str] = []  # the marks that end the here-documents that start on the next line
        self.done: list[Words] = []

    def read(self) -> list[Words]:
        while token := (_QUOTED_TOKEN if self.open[-1].in_quotes else _TOKEN).match(self.line, self.position):
            self.position = token.end()
            kind = token.lastgroup or ""
            if kind in ("text", "literal", "escaped", "quote"):
                self._extend_word(kind, token[kind])
            else:
                self._punctuate(kind, token[kind])
        while self.open:
            self._end_command()
            self.open.pop()
        return self.done

    def _extend_word(self, kind: str, text: str) -> None:
        command = self.open[-1]
        if kind == "quote":
            command.in_quotes = not command.in_quotes
            command.add("")
        elif kind == "text" and command.word is None and text.startswith("#"):
            self.position = self._end_of_line()
        elif (kind, text) != ("escaped", "\n"):
            command.add(text)

    def _punctuate(self, kind: str, text: str) -> None:
        command = self.open[-1]
        if kind == "opening" or (kind == "backtick" and command.opened_by != "`"):
            self.open.append(_Command(opened_by=text))
        elif kind in ("closing", "backtick", "separator"):
            self._end_command()
            if kind != "separator" and len(self.open) > 1:
                self.open.pop()
            if text == "\n":
                self._skip_documents()
        else:
            command.end_word()
            if kind == "document":
                self.documents.append(text)
            elif kind == "redirection":
                command.redirecting = "&" not in text[1:]  # `2>&1` names no file

    def _end_command(self) -> None:
        command = self.open[-1]
        command.end_word()
        self.done.append(tuple(command.words))
        command.words, command.redirecting = [], False

    def _skip_documents(self) -> None:
        while self.documents and self.position < len(self.line):
            end = self._end_of_line()
            if self.line[self.position : end].strip() == self.documents[0]:
                self.documents.pop(0)
            self.position = end + 1

    def _end_of_line(self) -> int:
        end = self.line.find("\n", self.position)
        return len(self.line) if end < 0 else end


def _from_program(words: Words) -> Words:
    for place, word in enumerate(words):
        if word not in _KEYWORDS and not _ASSIGNMENT.match(word):
            return (word.rpartition("/")[2] or word, *words[place + 1 :])
    return ()


def _unwrapped(words: Words) -> Words:
    """The command that a wrapper runs, or nothing if this is not one."""
    wrapper = words[:2] if words[:2] in _WRAPPERS else words[:1]
    if wrapper not in _WRAPPERS:
        return ()
    place = len(wrapper)
    while place < len(words) and re.match(r"-|\d+[smh]?$", words[place]):
        place += 2 if words[place] in _WRAPPERS[wrapper] else 1
    return _from_program(words[place:])


def _script_of(words: Words) -> str:
    """What `bash -c SCRIPT` runs."""
    if words[0] in _SHELLS and len(words) > 2 and re.fullmatch(r"-[a-z]*c", words[1]):
        return words[2]
    return ""
