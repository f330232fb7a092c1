"""What a tool call does, however it is spelled: the programs that it runs, the files that it changes, and where."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from os.path import normpath
from pathlib import Path

from memories.checks import outcomes
from memories.checks.outcomes import CommandOutcome
from memories.system import shell
from memories.system.shell import ShellCommand, Words

# Their words are text or files, and never a command.
_NEVER_RUN = """
    [ [[ ack ag alias apropos awk basename bat cat cd chmod chown code cp cut diff dirname du echo egrep emacs export
    fgrep file grep head help jq less ln ls man memem mkdir more mv nano nvim open pgrep pkill popd printf pushd read
    realpath rg rm rmdir sed shellcheck sort stat tail tar tee tldr touch tr tree type unset vi vim wc whatis whereis
    which zip
"""
# Their words are subcommands of their own, as `rm` is in `git rm`. They run a command only after one of _RUN_WORDS.
_HAVE_SUBCOMMANDS = """
    apk apt apt-get aws az brew cargo conda dnf docker fd find gcloud gem gh git go helm just kubectl make npm pip
    podman poetry systemctl terraform uv
"""
NEVER_RUN, HAVE_SUBCOMMANDS = frozenset(_NEVER_RUN.split()), frozenset(_HAVE_SUBCOMMANDS.split())
_RUN_WORDS = {"exec", "run", "x", "dlx", "foreach", "-exec", "-execdir", "--exec", "--"}
# What follows one of these is a package's name, as in `brew install make`.
PACKAGE_VERBS = {"add", "install", "uninstall", "remove", "update", "upgrade", "search", "info", "why", "help"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_SHORT_VERBS = {"i": "install", "t": "test", "rm": "remove", "un": "remove", "uninstall": "remove", "up": "update"}
_SHELL = re.compile(r"(?:ba|z|da|k|fi|a)?sh|su")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c|--command|--run")
_TAKE_A_SCRIPT = {"eval", "ssh", "watch"}
_FOLDER_OPTIONS = {"-C", "--cwd", "--dir", "--directory", "--prefix"}
_MOST_WRAPPER_WORDS = 24
_MAX_DEPTH = 4
_MOST_STEPS_JUDGED = 50  # each takes another reading of the line


@dataclass(frozen=True)
class Call:
    """A tool call. Its files are absolute, or relative to the origin's `cwd`."""

    command: str = ""  # a shell line
    edits: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    added: Mapping[str, str] = field(default_factory=dict)  # by an edited file, the lines that it gains
    mcp_tool: str = ""  # as `mcp__server__tool`
    arguments: Mapping[str, object] = field(default_factory=dict)  # that tool's
    folder: str = ""  # where the command runs, if not in `cwd`
    in_background: bool = False
    id: str = ""


@dataclass(frozen=True)
class Step:
    """One simple command, one edit, or one call of an MCP tool."""

    folder: Path
    programs: list[Words] = field(default_factory=list)  # the command, and each one that it may be a wrapper of
    text: str = ""  # the command with all that it is fed, or an MCP tool's arguments
    changes: list[Path] = field(default_factory=list)
    added: str = ""  # the lines that it puts into those files
    branch: str = ""  # set if the same line has switched branch before it
    has_run: bool = False  # and is not just an earlier step of the line that is about to


def of_line(line: str, folder: Path, depth: int = 0) -> list[Step]:
    """Return the steps of a shell line that starts in `folder`, in order. Of a broken line, they are the best guess."""
    steps: list[Step] = []
    fed = ""
    branches: dict[Path, str] = {}
    for command, start in _with_folders(line, folder):
        programs = programs_in(command.argv)
        own_text = _text_of(command)
        here = _folder_named(command.argv, start)
        changes = [_resolved(name, here) for name in _changed_files(command, programs)]
        text = f"{fed}{own_text}"
        steps.append(Step(here, programs, text, changes, text if changes else "", branches.get(here, "")))
        if depth < _MAX_DEPTH:
            for script in set(_scripts(command, programs)):
                steps += of_line(script, here, depth + 1)
        # A message may be piped in, or be put into a variable or a file first.
        if command.operator in outcomes.PIPES or command.here_documents or not programs or changes:
            fed = "" if command.argv[:1] == ("grep",) else f"{own_text}\n"
        if branch := branch_switched_to(command.argv):
            branches[here] = branch
    return steps


def _with_folders(line: str, start: Path) -> Iterator[tuple[ShellCommand, Path]]:
    """Yield each command with the folder that it runs in. A `cd` inside brackets ends with them."""
    folder = previous = start
    outside: list[Path] = []
    position = 0
    for command in shell.parse(line).commands:
        if command.words and not command.depth:
            for bracket in re.findall(r"[()]", line[position : command.words[0].start]):
                if bracket == "(":
                    outside.append(folder)
                elif outside:
                    folder = outside.pop()
            position = max([command.words[-1].end, *(document.end for document in command.here_documents)])
        yield command, folder
        if command.argv[:1] in (("cd",), ("pushd",), ("popd",)) and not command.depth:
            target = _resolved(next(iter(_operands(command.argv)), "~"), folder)
            if command.argv[0] == "popd" or "-" in command.argv:
                target = previous
            # What a variable holds is not known; most often it is the repository's top.
            folder, previous = start if "$" in str(target) else target, folder


def of_edit(file: str, added: str, folder: Path) -> Step:
    """Return the step of an editing tool, which adds these lines to a file."""
    path = _resolved(file, folder)
    return Step(path.parent, changes=[path], added=added)


def of_mcp_call(name: str, arguments: Mapping[str, object], folder: Path) -> Step:
    """Return the step of `mcp__server__tool`. A rule may name it as any agent does, or by the tool's name alone."""
    server, _, tool = name.removeprefix("mcp__").partition("__")
    server = re.sub(r"^plugin_[^_]+_", "", server)
    names = (name, tool, f"mcp__{server}__{tool}", f"mcp_{server}_{tool}")
    spellings = [json.dumps(arguments, ensure_ascii=False, separators=each) for each in ((", ", ": "), (",", ":"))]
    return Step(folder, [(each,) for each in names], "\n".join(spellings))


def added_lines(old: str, new: str) -> str:
    """Return the lines of the new text that the old one lacks."""
    known = {line.strip() for line in old.splitlines()}
    return "\n".join(line for line in new.splitlines() if line.strip() not in known)


def as_done(steps: list[Step], line: str, output: str, *, failed: bool) -> list[Step]:
    """Return what a call that has ended leaves for later ones: its changes, and the commands that succeeded."""
    done = []
    for step in steps[:_MOST_STEPS_JUDGED]:
        if step.programs and not outcomes.only_looks(step.programs[0]) and _succeeded(step, line, output, failed):
            done.append(replace(step, has_run=True))
        elif step.changes:
            done.append(replace(step, programs=[]))
    return done


def _succeeded(step: Step, line: str, output: str, failed: bool) -> bool:
    if not line:  # an MCP tool's call
        return not failed
    found = outcomes.outcome(line, output, failed=failed, of=lambda words: usual_spelling(words) == step.programs[0])
    return found in (CommandOutcome.SUCCEEDED, CommandOutcome.SEEMS_FINE)


def programs_in(words: Words) -> list[Words]:
    """Return a command, followed by each command that it may run.

    No list of wrappers is ever whole, so a program counts as one unless its words are known to be something else.
    """
    if not words:
        return []
    found = [usual_spelling(words)]
    program = unversioned(words[0])
    if program in NEVER_RUN or words[:2] in (("command", "-v"), ("command", "-V")):
        return found
    may_run = program not in HAVE_SUBCOMMANDS
    for place, word in enumerate(words[1:_MOST_WRAPPER_WORDS], start=1):
        name = word.rpartition("/")[2]
        if word in _RUN_WORDS:
            may_run = True
        elif may_run and _may_be_program(word, words[place - 1]):
            verb = _SHORT_VERBS.get(word, word) if program in _PACKAGE_MANAGERS else word
            if verb in PACKAGE_VERBS:
                break
            found.append(usual_spelling((name, *words[place + 1 :])))
            program = unversioned(name)
            if program in NEVER_RUN:
                break
            may_run = program not in HAVE_SUBCOMMANDS
    return found


def usual_spelling(words: Words) -> Words:
    """Return `npm install` for `npm i`, `pnpm lint` for `pnpm run lint`, and `docker compose` for `docker-compose`."""
    program, *rest = words
    if program == "docker-compose":
        return ("docker", "compose", *rest)
    if program not in _PACKAGE_MANAGERS or not rest:
        return words
    place = 0  # of the verb, after options such as `--filter web`
    while place < len(rest) - 1 and rest[place].startswith("-"):
        place += 2 if rest[place] in (*_FOLDER_OPTIONS, "--filter", "-F", "--workspace") else 1
    options, (verb, *arguments) = rest[:place], rest[place:] or [""]
    if verb in ("run", "run-script") and arguments:
        return (program, *options, *arguments)
    verb = "install" if (program, verb) == ("npm", "add") else _SHORT_VERBS.get(verb, verb)
    return (program, *options, verb, *arguments) if verb else words


def unversioned(program: str) -> str:
    """Return `pip` for `pip3.12`, and `prisma` for `prisma@latest`."""
    return program.partition("@")[0].rstrip("0123456789.") or program


def _may_be_program(word: str, previous: str) -> bool:
    """Return whether a wrapper's word may name a program. `lint.py` does after `python`, but not after `check`."""
    if word.startswith("-") or not word.strip("/") or "=" in word:
        return False
    if word.startswith("./") or "bin/" in word or not re.search(r"/|\.[a-z]+$", word.partition("@")[0]):
        return True
    interpreters = ("python", "node", "tsx", "ruby", "perl", "php", "source", ".", "sudo", *_RUN_WORDS)
    return previous.startswith("-") or unversioned(previous) in interpreters or bool(_SHELL.fullmatch(previous))


def _text_of(command: ShellCommand) -> str:
    words = [f"{each.name}={each.value.text}" for each in command.assignments]
    words += [word.text for word in command.words]
    if command.argv[:1] in (("sed",), ("perl",)):  # what it searches for is being taken out, and not put in
        words = [re.sub(r"\bs([/|#,]).*?\1", "", word) for word in words]
    words += [each.target.text for each in command.redirections if each.operator == "<<<"]
    return "\n".join([" ".join(words), *(document.text for document in command.here_documents)])


def _scripts(command: ShellCommand, programs: list[Words]) -> Iterator[str]:
    """Yield the shell lines that a command is given as text, as by `bash -c`, `eval` or `bash <<EOF`."""
    for program, *rest in programs:
        if program in _TAKE_A_SCRIPT:
            yield from (word for word in rest if " " in word)
        elif _SHELL.fullmatch(program):
            yield from (word for option, word in pairwise(rest) if _SCRIPT_OPTION.fullmatch(option))
            yield from (document.text for document in command.here_documents)


def _changed_files(command: ShellCommand, programs: list[Words]) -> list[str]:
    files = [each.target.text for each in command.redirections if each.writes_file]
    for words in programs:
        if words[:2] in (("git", "rm"), ("git", "mv")):
            words = words[1:]
        operands = _operands(words)
        if words[0] in ("rm", "tee", "truncate", "touch", "unlink"):
            files += operands
        elif words[0] in ("cp", "mv") and operands:
            *sources, target = [*operands[1:], operands[0]] if words[1] == "-t" else operands
            files += [target, *(f"{target}/{Path(each).name}" for each in sources if not Path(target).suffix)]
            files += sources if words[0] == "mv" else []
        elif words[0] in ("sed", "perl") and any(re.match(r"-[a-zE\d]*i|--in-place", word) for word in words):
            files += operands[1:]  # the first is the script
    return [name for name in files if not re.match(r"/dev/|\$(?!\{?HOME)", name)]


def _operands(words: Words) -> list[str]:
    return [word for word in words[1:] if word and not word.startswith("-")]


def _folder_named(words: Words, folder: Path) -> Path:
    """Return the folder that an option such as git's `-C` moves the command to, or else `folder`."""
    if words and words[0] in HAVE_SUBCOMMANDS | _PACKAGE_MANAGERS and words[1:2] and words[1] in _FOLDER_OPTIONS:
        return _resolved(words[2] if words[2:] else ".", folder)
    return folder


def branch_switched_to(words: Words) -> str:
    operands = _operands(words[2:] if words[1:2] == ("-C",) else words)
    if words[:1] != ("git",) or operands[:1] not in (["checkout"], ["switch"]) or len(operands) < 2:
        return ""
    names_files = operands[0] == "checkout" and "-b" not in words and ("--" in words or "." in operands[1])
    return "" if names_files else operands[1]


def _resolved(name: str, folder: Path) -> Path:
    from_home = re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(Path.home()), name)
    return Path(normpath(folder / from_home))
