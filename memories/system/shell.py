"""Parses a shell line into the commands that it runs. Nothing is expanded, and a broken line gives what it can.

tree-sitter-bash finds the quotes, substitutions and operators. The commands are put together from the leaves of its
tree, since those are right even where it reports an error or hangs a word on the wrong node.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Words = tuple[str, ...]


class Word(NamedTuple):
    """A word without its quotes and escapes. `line[start:end]` is the word as it was written."""

    text: str
    start: int
    end: int


class Assignment(NamedTuple):
    name: str
    value: Word


class Redirection(NamedTuple):
    operator: str  # with its descriptor: `>`, `2>>`, `<<<`, `2>&`
    target: Word

    @property
    def writes_file(self) -> bool:
        return ">" in self.operator and not self.operator.endswith("&")


class HereDocument(NamedTuple):
    """`line[start:end]` runs from the line break before the text to the end of the closing delimiter."""

    text: str
    start: int
    end: int


@dataclass
class ShellCommand:
    """A simple command. It has no words if it only assigns, or only redirects, as after `done` in `done > log`."""

    words: list[Word] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    here_documents: list[HereDocument] = field(default_factory=list)
    operator: str = ""  # what follows it: `&&`, `||`, `|`, `|&`, `;`, `&`, a line break, or nothing
    depth: int = 0  # how many substitutions, such as `$(…)`, it is inside

    @property
    def argv(self) -> Words:
        """The text of the words, with the program's folder left out."""
        return _from_program(tuple(word.text for word in self.words))


class ParsedLine(NamedTuple):
    commands: list[ShellCommand]  # in the order in which they run: a substitution's come before the command around it
    is_whole: bool  # False after a syntax error, when the commands are a best guess


def parse(line: str) -> ParsedLine:
    reader = _read(line)
    commands = reader.commands
    if reader.unclosed_quote:
        # Any quote of that kind may be the stray one, so add what shows when none of them counts.
        programs = {command.words[0] for command in commands if command.words}
        again = _read(line, ignored_quote=reader.unclosed_quote).commands
        commands += [command for command in again if command.words and command.words[0] not in programs]
    return ParsedLine(commands, reader.is_whole)


def split(line: str) -> list[Words]:
    """Return the words of each command, as it is written."""
    return [words for command in parse(line).commands if (words := command.argv)]


def commands_in(line: str) -> list[Words]:
    """Return the words of each command, and of those that it runs: `sudo make` gives both `sudo make` and `make`."""
    return [inner for words in split(line) for inner in unwrap(words)]


def unwrap(words: Words, depth: int = 0) -> list[Words]:
    """Return a command, followed by those that it runs as a wrapper or as `bash -c`."""
    found = [words]
    if depth < _MAX_WRAPPERS:
        for inner in _commands_run_by(words):
            found += unwrap(inner, depth + 1)
    return found


# Wrappers

_MAX_WRAPPERS = 8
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
_WRAPPERS_OWN_WORD = re.compile(r"-|\d+[smh]?$|[A-Za-z_]\w*=")  # an option, a duration or a variable


def _commands_run_by(words: Words) -> list[Words]:
    if words[0] in _SHELLS and len(words) > 2 and re.fullmatch(r"-[a-z]*c", words[1]):
        return split(words[2])
    wrapper = words[:2] if words[:2] in _WRAPPERS else words[:1]
    if wrapper not in _WRAPPERS:
        return []
    position = len(wrapper)
    while position < len(words) and _WRAPPERS_OWN_WORD.match(words[position]):
        position += 2 if words[position] in _WRAPPERS[wrapper] else 1
    return [_from_program(words[position:])] if words[position:] else []


def _from_program(words: Words) -> Words:
    return (words[0].rpartition("/")[2] or words[0], *words[1:]) if words else ()


# What the grammar is shown

_BASH = Language(tree_sitter_bash.language())
_MAX_PASSES = 8
_MAX_PIPES = 100
_DOCUMENT_OPENING = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?([^\s;&|()<>'"\\]+)""")
_DOCUMENT_CLOSING = re.compile(r"^\t*([^\s)]+)(?=\)|\r?$)", re.MULTILINE)
_LINE_BREAK = re.compile(r"(?<!\\)\n")


def _read(line: str, ignored_quote: str = "") -> "_Reader":
    """Read the line, and read it again if what looked like a here-document was in quotes or in a comment."""
    mistaken: set[int] = set()
    for _ in range(_MAX_PASSES):
        documents = _find_here_documents(line, mistaken)
        root = Parser(_BASH).parse(_masked(line, documents, ignored_quote)).root_node
        reader = _Reader(line, documents, is_whole=not root.has_error)
        reader.read(root, depth=0)
        if not reader.unclaimed_documents:
            return reader
        mistaken.add(min(reader.unclaimed_documents))  # it may be why the later ones were not seen
    reader.is_whole = False
    return reader


def _find_here_documents(line: str, mistaken: set[int]) -> dict[int, HereDocument]:
    """Return each here-document that has a closing line, by the position of its `<<`."""
    closings = defaultdict(list)
    for closing in _DOCUMENT_CLOSING.finditer(line):
        closings[closing[1]].append(closing)
    breaks = [each.start() for each in _LINE_BREAK.finditer(line)] + [len(line)]
    documents = {}
    previous = HereDocument("", 0, 0)
    texts_start = 0  # the texts of all the documents that one line opens follow that line in turn
    for opening in _DOCUMENT_OPENING.finditer(line):
        if opening.start() in mistaken or texts_start <= opening.start() < previous.end:
            continue
        line_end = breaks[bisect_left(breaks, opening.end())]
        start = max(line_end, previous.end)
        candidates = closings[opening[1]]
        index = bisect_left(candidates, start, key=re.Match.start)
        if index < len(candidates):
            closing = candidates[index]
            previous = HereDocument(line[start + 1 : closing.start()], start, closing.end())
            documents[opening.start()] = previous
            texts_start = line_end
    return documents


def _masked(line: str, documents: dict[int, HereDocument], ignored_quote: str) -> bytes:
    """Return the line with one byte for each character, and with stand-ins for what the grammar reads badly."""
    text = bytearray(re.sub(rf"[^\t\n\r -~]|[\0{ignored_quote}]", "_", line), "ascii")
    # It misreads `<<A; b` and `<<A <<B`, and is quadratic in a document's variables. So it sees `< A` and no text.
    for document in documents.values():
        text[document.start : document.end] = b"\n".ljust(document.end - document.start)
    masked = re.sub(rb"<<+[-=]?", lambda operator: b"<".ljust(len(operator[0])), text)
    # It takes `\ ` for a space, and a line that starts with `\rm` for more of the line before.
    masked = re.sub(rb"\\[^'\n]", b"__", masked)
    # It drops the dash in `cat - 2>&1`.
    masked = re.sub(rb"(?<=\s)-(?=\s+\d+[<>])", b"_", masked)
    # An error after a long pipeline takes it quadratic time. `&` separates commands as well.
    *first, rest = masked.split(b"|", _MAX_PIPES)
    return b"|".join([*first, rest.replace(b"|", b"&")])


# From the tree's leaves to commands

_MAX_DEPTH = 20
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
# These are one piece of a word, whatever is in them.
_WORD_PIECES = {*_SUBSTITUTIONS, "string", "expansion", "arithmetic_expansion", "array"}
# The words in these fields run nothing: `for NAME in VALUE`, `case VALUE in VALUE)`, `NAME() { … }`.
_HEADER_FIELDS = {
    "for_statement": {"variable", "value"},
    "c_style_for_statement": {"initializer", "condition", "update"},
    "case_statement": {"value"},
    "case_item": {"value"},
    "function_definition": {"name"},
}
_KEYWORDS = {
    *("if", "then", "elif", "else", "fi", "for", "select", "in", "while", "until", "do", "done"),
    *("case", "esac", "function", "!", "{", "}"),
}
_JOINERS = {"&&", "||", "|", "|&", ";", ";;", ";&", ";;&", "&", "\n"}
_BRACKETS = {"(", ")", "((", "))", "$(", "<(", ">(", "`", "``", "$`"}
_REDIRECTION = re.compile(r"<<<|<<-?|&>>?|[<>]&|>[>|]?|<")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_ESCAPED_LETTERS = {"n": "\n", "t": "\t", "r": "\r"}


class _Token(NamedTuple):
    kind: Literal["word", "redirection", "separator", "ignored"]
    word: Word
    substitutions: tuple[Node, ...] = ()


@dataclass
class _Reader:
    line: str
    unclaimed_documents: dict[int, HereDocument]
    is_whole: bool
    commands: list[ShellCommand] = field(default_factory=list)
    unclosed_quote: str = ""
    unclosed_document_start: int | None = None

    def read(self, root: Node, depth: int) -> None:
        """Add the commands of the whole line, or of one substitution."""
        command = previous = ShellCommand(depth=depth)
        redirection = None
        for token in self._tokens(root):
            if self.unclosed_document_start is not None and token.word.start >= self.unclosed_document_start:
                break
            self._read_substitutions(token, depth + 1)
            if token.kind == "redirection":
                redirection = token.word
            elif token.kind == "word" and redirection:
                self._add_redirection(command, redirection, token.word)
                redirection = None
            elif token.kind == "word":
                self._add_word(command, token.word)
            elif token.kind == "separator":
                if self._finish(command):
                    previous = command
                command, redirection = ShellCommand(depth=depth), None
                # In `{ a; } &&⏎ b` it is the `&&` that joins a to b.
                if token.word.text in _JOINERS and not (token.word.text == "\n" and previous.operator):
                    previous.operator = token.word.text
        self._finish(command)

    def _read_substitutions(self, token: _Token, depth: int) -> None:
        for substitution in token.substitutions:
            if depth <= _MAX_DEPTH:
                self.read(substitution, depth)
            else:
                self.is_whole = False

    def _finish(self, command: ShellCommand) -> bool:
        """Keep the command unless it is empty, and return whether it was kept."""
        is_kept = bool(command.words or command.assignments or command.redirections or command.here_documents)
        if is_kept:
            self.commands.append(command)
        return is_kept

    def _add_word(self, command: ShellCommand, word: Word) -> None:
        if command.words:
            command.words.append(word)
        elif name := _ASSIGNMENT.match(self.line, word.start, word.end):
            value = Word(word.text[len(name[0]) :], name.end(), word.end)
            command.assignments.append(Assignment(name[1], value))
        elif self.line[word.start : word.end] not in _KEYWORDS:
            command.words.append(word)

    def _add_redirection(self, command: ShellCommand, operator: Word, target: Word) -> None:
        bare = operator.text.lstrip("0123456789")
        if bare not in ("<<", "<<-"):
            command.redirections.append(Redirection(operator.text, target))
        elif document := self.unclaimed_documents.pop(operator.end - len(bare), None):
            command.here_documents.append(document)
        elif self.unclosed_document_start is None:
            line_break = _LINE_BREAK.search(self.line, target.end)
            start = line_break.start() if line_break else len(self.line)
            command.here_documents.append(HereDocument(self.line[start + 1 :], start, len(self.line)))
            self.unclosed_document_start = start
            self.is_whole = False

    def _tokens(self, root: Node) -> Iterator[_Token]:
        """Yield whole words and operators, and the line breaks between them, which the tree leaves out."""
        pieces: list[_Token] = []
        end = root.start_byte
        for token in self._leaves(root):
            gap = self.line[end : token.word.start].replace("\\\n", "")
            if token.kind == "redirection" and not gap and len(pieces) == 1 and pieces[0].word.text.isdigit():
                descriptor = pieces.pop().word
                token = _Token("redirection", Word(descriptor.text + token.word.text, descriptor.start, token.word.end))
            if pieces and (gap or token.kind != "word"):
                yield _joined(pieces)
                pieces = []
            if "\n" in gap:
                yield _Token("separator", Word("\n", end, token.word.start))
            if token.kind == "word":
                pieces.append(token)
            else:
                yield token
            end = token.word.end
        if pieces:
            yield _joined(pieces)

    def _leaves(self, root: Node) -> Iterator[_Token]:
        # Not recursive, as each `&&` makes the tree one level deeper.
        stack = [(child, "") for child in reversed(root.children)]
        while stack:
            node, context = stack.pop()
            if context == "header" or node.type == "comment":
                yield _Token("ignored", Word("", node.start_byte, node.end_byte), _substitutions_in(node))
            elif node.type in _WORD_PIECES or not node.child_count:
                self._note_unclosed_quote(node)
                if not node.is_missing:
                    yield self._leaf(node, in_test=context == "test")
            else:
                stack += reversed(list(_children(node, context)))

    def _leaf(self, node: Node, *, in_test: bool) -> _Token:
        start, end = node.start_byte, node.end_byte
        if not node.is_named and not in_test:
            if node.type in _JOINERS or node.type in _BRACKETS:
                return _Token("separator", Word(self.line[start:end], start, end))
            if operator := _REDIRECTION.match(self.line, start):
                return _Token("redirection", Word(operator[0], start, operator.end()))
        return _Token("word", Word(_unquoted(node.type, self.line[start:end]), start, end), _substitutions_in(node))

    def _note_unclosed_quote(self, node: Node) -> None:
        if node.type == '"' or (node.type == "string" and node.children[-1].is_missing):
            self.unclosed_quote = '"'
        elif node.is_error and b"'" in (node.text or b""):
            self.unclosed_quote = "'"


def _children(node: Node, context: str) -> Iterator[tuple[Node, str]]:
    """Yield each child with its context: "header", "test" or "". In `[[ a && b < c ]]` an operator is only a word."""
    children = node.children
    if children[0].type in ("[[", "((") and children[-1].type in ("]]", "))") and not node.has_error:
        context = "test"
    header_fields = _HEADER_FIELDS.get(node.type)
    for index, child in enumerate(children):
        is_header = header_fields and node.field_name_for_child(index) in header_fields
        yield child, "header" if is_header else context


def _substitutions_in(node: Node) -> tuple[Node, ...]:
    """Return the outermost substitutions."""
    found = []
    stack = [node]
    while stack:
        node = stack.pop()
        if node.type in _SUBSTITUTIONS:
            found.append(node)
        else:
            stack += reversed(node.children)
    return tuple(found)


def _joined(pieces: list[_Token]) -> _Token:
    word = Word("".join(piece.word.text for piece in pieces), pieces[0].word.start, pieces[-1].word.end)
    return _Token("word", word, tuple(node for piece in pieces for node in piece.substitutions))


def _unquoted(node_type: str, written: str) -> str:
    if node_type == "raw_string":
        return written[1:-1]
    if node_type == "ansi_c_string":
        return re.sub(r"""\\([ntr'"\\])""", lambda escape: _ESCAPED_LETTERS.get(escape[1], escape[1]), written[2:-1])
    if node_type == "string":
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", written[1:].removesuffix('"'))
    return re.sub(r"\\(.)|\\\n", r"\1", written)
