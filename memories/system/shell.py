"""Parses a shell line into its commands. Nothing is expanded, and a broken line gives what it can.

tree-sitter-bash finds the quotes, substitutions and comments, which it gets right even where it reports an error.
With those blanked out, what is left is an outline of plain words and operators.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Words = tuple[str, ...]
PIPES = ("|", "|&")

_BASH = Language(tree_sitter_bash.language())
_MAX_DEPTH = 20
_MAX_DOCUMENTS = 200
_MAX_PASSES = 8
_MAX_PIPES = 100
_DOCUMENT_OPENING = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?([^\s;&|()<>'"\\]+)""")
_LINE_END = re.compile(r"(?<!\\)\n|\Z")
_TOKEN = re.compile(
    rb"""\\\n | (?:(?P<redirection>\d?(?:<<<|<<-?|&>>?|[<>]&|>[>|]?|<))[ \t]*)? (?P<word>(?:\\\n|[^\s<>&|;()`])+)
    | (?P<operator>&&|\|[|&]?|[;&\n()`])""",
    re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_KEYWORD = re.compile(r"if|then|elif|else|fi|for|select|in|while|until|do|done|case|esac|function|[!{}]")
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
# These are one piece of a word, whatever is in them.
_WORD_PIECES = {*_SUBSTITUTIONS, "string", "raw_string", "ansi_c_string", "expansion", "arithmetic_expansion", "array"}
# The words in these fields run nothing: `for NAME in VALUE`, `case VALUE in VALUE)`, `NAME() { … }`.
_HEADER_FIELDS = {
    "for_statement": ("variable", "value"),
    "c_style_for_statement": ("initializer", "condition", "update"),
    "case_statement": ("value",),
    "case_item": ("value",),
    "function_definition": ("name",),
}
_ESCAPED_LETTERS = {"n": "\n", "t": "\t", "r": "\r"}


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


@dataclass
class ShellCommand:
    """A simple command. It has no words if it only assigns, or only redirects, as after `done` in `done > log`."""

    words: list[Word] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    here_documents: list[Word] = field(default_factory=list)  # each from the line break before it to its delimiter
    operator: str = ""  # what follows it: `&&`, `||`, `|`, `|&`, `;`, `&`, a line break, or nothing
    depth: int = 0  # how many substitutions, such as `$(…)`, it is inside
    subshell: int = 0  # where the text of the brackets around it starts
    end: int = 0

    @property
    def argv(self) -> Words:
        """The text of the words, with the program's folder left out."""
        texts = [word.text for word in self.words]
        return (texts[0].rpartition("/")[2] or texts[0], *texts[1:]) if texts else ()


@lru_cache(maxsize=16)  # a line is judged, redacted and shown in turn, so callers must not change what they get
def parse(line: str) -> list[ShellCommand]:
    """Return the commands in the order in which they run: a substitution's come before the command around it."""
    reader = _Reader(line)
    mistaken: set[int] = set()
    while reader.documents and len(mistaken) < _MAX_PASSES:
        # No command opened it, so its `<<` was in quotes or in a comment. That may be why the later ones were not seen.
        mistaken.add(min(reader.documents))
        reader = _Reader(line, mistaken)
    if stray_quote := re.search(b"['\"]", reader.outline):
        # Any quote of that kind may be the unclosed one, so add what shows when none of them counts.
        again = _Reader(line, mistaken, ignored_quote=stray_quote[0].decode())
        known = {tuple(command.words[:1]) for command in reader.commands}
        reader.commands += [command for command in again.commands if tuple(command.words[:1]) not in known]
    return sorted(reader.commands, key=lambda command: command.end)


def split(line: str) -> list[Words]:
    """Return the words of each command."""
    return [command.argv for command in parse(line) if command.words]


class _Reader:
    """Reads a line from the inside out. Each piece is blanked out of the outline once it has been read."""

    def __init__(self, line: str, mistaken: Container[int] = (), ignored_quote: str = "") -> None:
        self.line = line
        self.commands: list[ShellCommand] = []
        self.documents = _here_documents(line, mistaken)
        # One byte for each character, with a stand-in for what is escaped or not ASCII.
        plain = re.sub(r"\\[^'\n]", "__", re.sub(rf"[^\t\n\r -~]|[\0{ignored_quote}]", "_", line))
        self.outline = bytearray(plain, "ascii")
        for document in self.documents.values():
            self.outline[document.start : document.end] = b"\n".ljust(document.end - document.start)
        # What each character comes to without quotes and escapes.
        self.texts = list(line)
        for escape in re.finditer(r"\\(.)|\\\n", line):
            self.texts[escape.start() : escape.end()] = "", escape[1] or ""
        tree = Parser(_BASH).parse(_for_the_grammar(self.outline))
        for node, depth in reversed(list(_walk(tree.root_node))):
            self._blank_out(node, depth)
        self.outline[:] = self.outline.replace(b"\\'", b"__")
        self._read_commands(0, len(line), depth=0)

    def _blank_out(self, node: Node, depth: int) -> None:
        start, end = node.byte_range
        for name in _HEADER_FIELDS.get(node.type, ()):
            for child in node.children_by_field_name(name):
                self.outline[child.start_byte : child.end_byte] = b" " * (child.end_byte - child.start_byte)
        if node.type == "comment":
            self.outline[start:end] = b" " * (end - start)
        elif node.type in _WORD_PIECES and not (node.child_count and node.children[-1].is_missing):
            if node.type in _SUBSTITUTIONS:
                self._read_commands(node.children[0].end_byte, end - 1, depth)
            self.outline[start:end] = b"_" * (end - start)
            self.texts[start:end] = [_unquoted(node.type, self.line[start:end])] + [""] * (end - start - 1)
        elif node.child_count and node.children[-1].type in ("]]", "))") and not node.has_error:
            self.outline[start:end] = re.sub(rb"[&|<>()]", b"_", self.outline[start:end])  # as in `[[ a && b < c ]]`

    def _read_commands(self, start: int, end: int, depth: int) -> None:
        """Add the commands of the whole line, or of one substitution."""
        subshells = [start]
        command = ShellCommand()
        operator = "\n"
        for token in _TOKEN.finditer(self.outline, start, end):
            if token["operator"]:
                operator = token["operator"].decode()
                if operator == "(":
                    subshells.append(token.end())
                elif operator == ")":
                    subshells = subshells[:-1] or subshells
                elif operator != "\n" or not command.operator:  # in `{ a; } &&⏎ b` it is the `&&` that joins a to b
                    command.operator = operator
            elif token["word"] and not (operator and _KEYWORD.fullmatch(token[0].decode())):
                if operator:
                    command, operator = ShellCommand(depth=depth, subshell=subshells[-1]), ""
                    self.commands.append(command)
                self._add_word(command, token)

    def _add_word(self, command: ShellCommand, token: re.Match[bytes]) -> None:
        start, command.end = token.span("word")
        word = Word("".join(self.texts[start : command.end]), start, command.end)
        if token.start("redirection") in self.documents:
            command.here_documents.append(self.documents.pop(token.start("redirection")))
        elif token["redirection"] in (b"<<", b"<<-"):  # it is never closed, and takes the rest
            start, end = _line_end(self.line, word.end), len(self.line)
            command.here_documents.append(Word(self.line[start + 1 :], start, end))
            self.outline[start:] = b" " * (end - start)
        elif token["redirection"]:
            command.redirections.append(Redirection(token["redirection"].decode(), word))
        elif not command.words and (name := _ASSIGNMENT.match(self.line, start, word.end)):
            command.assignments.append(Assignment(name[1], Word(word.text[len(name[0]) :], name.end(), word.end)))
        else:
            command.words.append(word)


def _here_documents(line: str, mistaken: Container[int]) -> dict[int, Word]:
    """Return each here-document that has a closing line, by the position of its `<<`."""
    documents = {}
    position = previous_end = 0
    for _ in range(_MAX_DOCUMENTS):
        opening = _DOCUMENT_OPENING.search(line, position)
        if not opening:
            break
        line_end = _line_end(line, opening.end())
        start = max(line_end, previous_end)  # the texts of all the documents that one line opens follow it in turn
        closing = re.compile(rf"\n\t*{re.escape(opening[1])}(?=\)|\r?\n|\r?\Z)").search(line, start)
        if closing and opening.start() not in mistaken:
            documents[opening.start()] = Word(line[start + 1 : closing.start() + 1], start, closing.end())
            previous_end = closing.end()
        opens_another = _DOCUMENT_OPENING.search(line, opening.end(), line_end)
        position = opening.end() if opens_another else max(line_end, previous_end)
    return documents


def _line_end(line: str, position: int) -> int:
    return next(_LINE_END.finditer(line, position)).start()


def _for_the_grammar(outline: bytearray) -> bytes:
    """Return the outline with stand-ins for what the grammar reads badly."""
    # It misreads `<<A; b` and `<<A <<B`, so it sees `< A`.
    text = re.sub(rb"<<+[-=]?", lambda operator: b"<".ljust(len(operator[0])), outline)
    # An error after a long pipeline takes it quadratic time. `&` separates commands as well.
    *first, rest = text.split(b"|", _MAX_PIPES)
    return b"|".join([*first, rest.replace(b"|", b"&")])


def _walk(root: Node) -> Iterator[tuple[Node, int]]:
    """Yield each node before its children, with the number of substitutions that it is or lies in."""
    stack = [(root, 0)]  # not recursive, as each `&&` makes the tree one level deeper
    while stack:
        node, depth = stack.pop()
        depth += node.type in _SUBSTITUTIONS
        yield node, depth
        if depth <= _MAX_DEPTH:
            stack += [(child, depth) for child in node.named_children]


def _unquoted(node_type: str, written: str) -> str:
    if node_type == "raw_string":
        return written[1:-1]
    if node_type == "ansi_c_string":
        return re.sub(r"""\\([ntr'"\\])""", lambda escape: _ESCAPED_LETTERS.get(escape[1], escape[1]), written[2:-1])
    if node_type == "string":
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", written[1:-1])
    return written
