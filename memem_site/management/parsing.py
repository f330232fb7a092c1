"""Turns a typed function into a command: its signature is the parser, and its docstring the help.

    @command("pin")
    def pin(terminal: Terminal, ids: list[str], *, off: Annotated[bool, Arg("unpin them")] = False) -> Outcome:

Parameters before the `*` are positional, and those after it are flags. `--json` prints what the function returns.
"""

import inspect
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import import_module
from types import UnionType
from typing import Annotated, NoReturn, TypeVar, get_args, get_origin

from memem_site.management.terminal import Terminal
from memories.errors import MememError

SUBJECTS = ("running", "notes", "sessions", "report", "vault")  # the modules, in the order of `memem help`

Function = TypeVar("Function", bound=Callable[..., object])


class UsageError(MememError):
    """The arguments do not go together."""


@dataclass(frozen=True)
class Arg:
    """What a parameter's name and type do not tell."""

    help: str | None = None
    metavar: str | None = None
    choices: Collection[str] | None = None
    parse: Callable[[str], object] | None = None  # by default, the type itself


def positive(text: str) -> int:
    if not 0 < int(text) <= 10**6:
        raise ValueError(text)
    return int(text)


Count = Annotated[int, Arg(parse=positive)]


class OneLineParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


@dataclass(frozen=True)
class Command:
    name: str
    function: Callable[..., object]
    is_listed: bool

    @property
    def help(self) -> str:
        return inspect.getdoc(self.function) or ""

    def run(self, words: list[str]) -> None:
        """Parse the words and call the function. A failure exits the process."""
        parser = OneLineParser(prog=f"memem {self.name}", description=self.help)
        _terminal, *parameters = inspect.signature(self.function).parameters.values()
        for parameter in parameters:
            _add_argument(parser, parameter)
        parser.add_argument("--json", action="store_true", help="print one JSON value and nothing else")
        arguments = vars(parser.parse_args(words))
        terminal = Terminal(as_json=arguments.pop("json"))
        try:
            terminal.finish(self.function(terminal, **arguments))
        except UsageError as error:
            parser.error(str(error))
        except MememError as error:
            error.args = (terminal.audience.screened(str(error)),)  # it may name a note
            raise
        if terminal.exit_code:
            sys.exit(terminal.exit_code)


_commands: dict[str, Command] = {}


def command(name: str, *, is_listed: bool = True) -> Callable[[Function], Function]:
    """Register the function as `memem NAME`."""

    def register(function: Function) -> Function:
        _commands[name] = Command(name, function, is_listed)
        return function

    return register


def find_command(name: str) -> Command | None:
    """Import one subject after another until it is found, since all of them take long to load."""
    for subject in sorted(SUBJECTS, key=lambda each: each == "running"):  # last, as it loads the whole server
        import_module(f"memem_site.management.{subject}")
        if name in _commands:
            return _commands[name]
    return None


def all_commands() -> list[Command]:
    for subject in SUBJECTS:
        import_module(f"memem_site.management.{subject}")
    return sorted(_commands.values(), key=lambda each: SUBJECTS.index(each.function.__module__.rpartition(".")[2]))


def _add_argument(parser: ArgumentParser, parameter: inspect.Parameter) -> None:
    kind, arg = parameter.annotation, Arg()
    if get_origin(kind) is Annotated:
        kind, arg = get_args(kind)
    is_flag = parameter.kind is parameter.KEYWORD_ONLY
    name = f"--{parameter.name.replace('_', '-')}" if is_flag else parameter.name
    if kind is bool:
        parser.add_argument(name, action="store_true", help=arg.help)
        return

    is_required = parameter.default is parameter.empty
    action, nargs = "store", None
    default = None if is_required else parameter.default
    if isinstance(kind, UnionType):  # `str | None`
        kind = get_args(kind)[0]
    elif get_args(kind):  # `list[str]` or `Sequence[str]`
        kind, default = get_args(kind)[0], []
        if is_flag:
            action = "append"
        else:
            nargs = "+" if is_required else "*"
    if not (is_flag or is_required or nargs):
        nargs = "?"
    parser.add_argument(
        name,
        action=action,
        nargs=nargs,
        default=default,
        type=arg.parse or kind,
        choices=arg.choices,
        metavar=arg.metavar,
        help=arg.help,
    )
