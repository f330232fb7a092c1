"""What a tool call does, however it is spelled: the programs that it runs, the files that it changes, and where."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from os.path import normpath
from pathlib import Path

from memories.system import shell, working_tree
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
_PUSH_PREFIXES = {"+": "--force", ":": "--delete"}  # before a branch's name
_FOLDER_OPTIONS = {"-C", "--cwd", "--dir", "--directory", "--prefix"}
_OPTIONS_WITH_VALUE = {*_FOLDER_OPTIONS, "--filter", "-F", "--workspace"}
_SHELL = re.compile(r"(?:ba|z|da|k|fi|a)?sh|su")
# A file such as `lint.py` is a program after one of these or an option, but not after `check`.
_RUNS_A_FILE = re.compile(rf"-.*|{_SHELL.pattern}|python[\d.]*|node|tsx|ruby|perl|php|source|\.|sudo|exec|run")
_NO_PROGRAM = re.compile(r"-.*|.*=.*|.*/|[\d.]*[smh]?|\{\}")  # an option, a variable, a folder, a duration
# These surely do nothing but run another command.
_WRAPPER = re.compile(
    r"(?:sudo|env|timeout|nice|xargs|npx|time|nohup|exec|bunx|uvx|python3? -m"
    r"|(?:bundle|p?npm|yarn) exec|(?:uv|poetry|pipenv|pdm) run) "
)
_MOST_WRAPPER_WORDS = 24
_MOST_NESTED_SCRIPTS = 4


@dataclass(frozen=True)
class Step:
    """One simple command, one edit, or one call of an MCP tool."""

    folder: Path
    programs: list[Words] = field(default_factory=list)  # the command, and each one that it may be a wrapper of
    command: ShellCommand = field(default_factory=ShellCommand)  # as it was written
    text: str = ""  # the command with all that it is fed, or an MCP tool's arguments
    changes: list[Path] = field(default_factory=list)  # files, folders or globs
    added: str = ""  # the lines that it puts into those files
    branches: Words = ()  # those that it pushes to, or the one that its line has switched to
    reaches: list[Path] = field(default_factory=list)  # files on the disk that the globs among its changes match
    ignored: frozenset[Path] = frozenset()  # those of its changes that are no part of the work
    succeeded: bool | None = None  # None until it has run
    ends_turn: bool = False  # it is no call, and `changes` are those of the whole turn

    @cached_property
    def program_names(self) -> set[str]:
        """Each name by which a rule may call one of its programs. Most rules are about another."""
        return {name for words in self.programs for name in names_of(words[0])}

    @property
    def folders(self) -> set[Path]:
        return {self.folder, *(file.parent for file in self.changes)}


@dataclass(kw_only=True)
class Call:
    """A tool call. Its files are absolute, or relative to the session's folder."""

    command: str = ""  # a shell line
    added: Mapping[str, str] = field(default_factory=dict)  # by each file that it edits, the lines that it gains
    reads: tuple[str, ...] = ()
    mcp_tool: str = ""  # as `mcp__server__tool`
    arguments: Mapping[str, object] = field(default_factory=dict)  # that tool's
    folder: str = ""  # where it runs, if not in the session's folder
    in_background: bool = False
    id: str = ""

    @property
    def edits(self) -> tuple[str, ...]:
        return tuple(self.added)

    @property
    def shown(self) -> str:
        return self.command or ", ".join(self.added) or self.mcp_tool

    def steps(self, cwd: str) -> list[Step]:
        """Return what it does, with all that judging it needs to know from the disk."""
        folder = Path("/", cwd, self.folder)
        if self.mcp_tool:
            # A rule may name the tool as any agent does, or by its name alone.
            server, _, tool = self.mcp_tool.removeprefix("mcp__").partition("__")
            server = re.sub(r"^plugin_[^_]+_", "", server)
            names = [(self.mcp_tool,), (tool,), (f"mcp__{server}__{tool}",), (f"mcp_{server}_{tool}",)]
            spaced = json.dumps(self.arguments, ensure_ascii=False)
            tight = json.dumps(self.arguments, ensure_ascii=False, separators=(",", ":"))
            return [Step(folder, [*names], text=f"{spaced}\n{tight}")]
        steps = []
        for name, added in self.added.items():
            file = resolved(name, folder)
            steps.append(Step(file.parent, changes=[file], added=added))
        return [_looked_up(step) for step in steps or of_line(self.command, folder)]


def _looked_up(step: Step) -> Step:
    reaches = [file for glob in step.changes if "*" in str(glob) for file in working_tree.files_matching(glob)]
    return replace(step, reaches=reaches, ignored=frozenset(filter(working_tree.is_ignored, step.changes)))


def of_line(line: str, start: Path = Path("/"), depth: int = 0) -> list[Step]:
    """Return the steps of a shell line that starts in this folder, in order. Of a broken line, they are a guess."""
    steps: list[Step] = []
    visited = {0: [start]}  # by subshell, as a `cd` inside brackets ends with them
    switched: dict[Path, Words] = {}
    fed = ""
    for command in shell.parse(line):
        words = command.argv
        folders = visited.setdefault(command.subshell, visited[0][-1:])
        here = folders[-1]
        match words:
            case ("cd", "-") | ("popd", *_):
                folders.append(folders[-2] if len(folders) > 1 else here)
            case ("cd",):
                folders.append(Path.home())
            case ("cd" | "pushd", *_, target):
                # What a variable holds is not known; most often it is the repository's top.
                folder = resolved(target, here)
                folders.append(start if "$" in str(folder) else folder)
        match unwrapped(words):
            case (program, option, target, *_) if option in _FOLDER_OPTIONS and program not in NEVER_RUN:
                here = resolved(target, here)
        programs = list(map(usual_spelling, programs_in(words)))
        changes = [resolved(name, here) for name in _changed_files(command, programs, steps)]
        own_text = _text_of(command)
        text = f"{fed}{own_text}"
        branches = _pushed_branches(programs) or switched.get(here, ())
        steps.append(Step(here, programs, command, text, changes, text if changes else "", branches))
        if depth < _MOST_NESTED_SCRIPTS and (inner := of_line(_script_in(command), here, depth + 1)):
            # The script's commands take its place in the line.
            inner[-1] = replace(inner[-1], command=replace(inner[-1].command, operator=command.operator))
            steps[-1:] = [replace(steps[-1], command=ShellCommand()), *inner]
        # A message may be piped in, or be put into a variable or a file first.
        if command.operator in shell.PIPES or command.here_documents or not programs or changes:
            fed = "" if words[:1] == ("grep",) else f"{own_text}\n"
        if branch := branch_switched_to(programs):
            switched[here] = (branch,)
    return steps


def programs_in(words: Words) -> list[Words]:
    """Return a command, followed by each command that it may run.

    No list of wrappers is ever whole, so a program counts as one unless its words are known to be something else.
    """
    if not words or words[:2] == ("command", "-v"):
        return []
    found = [words]
    program = unversioned(words[0])
    may_run = program not in HAVE_SUBCOMMANDS
    for place, (previous, word) in enumerate(pairwise(words[:_MOST_WRAPPER_WORDS]), start=1):
        verb = _SHORT_VERBS.get(word, word) if program in _PACKAGE_MANAGERS else word
        if program in NEVER_RUN or (may_run and verb in PACKAGE_VERBS):
            break
        is_file = re.match(r"(?!\./|.*bin/)[^@]*(?:/|\.[a-z]+$)", word) and not _RUNS_A_FILE.fullmatch(previous)
        if word in _RUN_WORDS:
            may_run = True
        elif may_run and not is_file and not _NO_PROGRAM.fullmatch(word):
            found.append((word.rpartition("/")[2], *words[place + 1 :]))
            program = unversioned(found[-1][0])
            may_run = program not in HAVE_SUBCOMMANDS
    return found


def unwrapped(words: Words) -> Words:
    """Return the command that does the work, as `pytest` does in `sudo uv run pytest`."""
    return next((each for each in programs_in(words) if not _WRAPPER.match(" ".join(each[:3]))), words)


def usual_spelling(words: Words) -> Words:
    """Return `npm install` for `npm i`, `pnpm lint` for `pnpm run lint`, `git push origin main` for `… HEAD:main`."""
    match words:
        case ("docker-compose", *rest):
            return ("docker", "compose", *rest)
        case ("git", "-C", _, *rest):
            return usual_spelling(("git", *rest))
        case ("git", "push", *rest):
            targets = [re.sub(r"^(?!-)\+?(?:[^:]*:)?(?:refs/heads/)?", "", word) for word in rest]
            implied = [_PUSH_PREFIXES[word[0]] for word in rest if word[:1] in _PUSH_PREFIXES]
            return ("git", "push", *targets, *implied)
        case (program, *_) if program in _PACKAGE_MANAGERS:
            for place, (previous, verb) in enumerate(pairwise(words), start=1):
                if verb in ("run", "run-script") and words[place + 1 :]:
                    return (*words[:place], *words[place + 1 :])
                if not verb.startswith("-") and previous not in _OPTIONS_WITH_VALUE:
                    usual = "install" if (program, verb) == ("npm", "add") else _SHORT_VERBS.get(verb, verb)
                    return (*words[:place], usual, *words[place + 1 :])
    return words


def names_of(program: str) -> tuple[str, ...]:
    return program, program.partition("@")[0], unversioned(program)


def unversioned(program: str) -> str:
    """Return `pip` for `pip3.12`, and `prisma` for `prisma@latest`."""
    return program.partition("@")[0].rstrip("0123456789.") or program


def operands(words: Words) -> list[str]:
    return [word for word in words[1:] if re.match("[^-]", word)]


def resolved(name: str, folder: Path) -> Path:
    from_home = re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(Path.home()), name)
    return Path(normpath(folder / from_home))


def branch_switched_to(programs: list[Words]) -> str:
    match programs:
        case [("git", "switch" | "checkout" as verb, *words), *_]:
            name = next(iter(operands((verb, *words))), "")
            names_files = verb == "checkout" and "-b" not in words and ("--" in words or "." in name)
            return "" if names_files else name
    return ""


def _pushed_branches(programs: list[Words]) -> Words:
    """Return the branches that a push names, with "" for the one that is checked out."""
    for words in programs:
        if words[:2] == ("git", "push"):
            return tuple(re.sub(r"^(?:HEAD|@|\$.*)$", "", name) for name in operands(words)[2:])
    return ()


def _text_of(command: ShellCommand) -> str:
    words = [f"{each.name}={each.value.text}" for each in command.assignments]
    words += [word.text for word in command.words]
    words += [each.target.text for each in command.redirections if each.operator == "<<<"]
    text = " ".join(words)
    if command.argv[:1] in (("sed",), ("perl",)):  # what it searches for is being taken out, and not put in
        text = re.sub(r"\bs([/|#,]).*?\1", "", text)
    return "\n".join([text, *(document.text for document in command.here_documents)])


def _script_in(command: ShellCommand) -> str:
    """Return the shell line that a command is given as text, as by `bash -c`, `eval` or `bash <<EOF`."""
    scripts = []
    for program, *rest in programs_in(command.argv):
        if program in ("eval", "ssh", "watch"):
            scripts += [word for word in rest if " " in word]
        elif _SHELL.fullmatch(program):
            scripts += [word for option, word in pairwise(rest) if re.fullmatch(r"-[a-z]*c|--command|--run", option)]
            scripts += [document.text for document in command.here_documents]
    return "\n".join(dict.fromkeys(scripts))


def _changed_files(command: ShellCommand, programs: list[Words], earlier: list[Step]) -> list[str]:
    files = [each.target.text for each in command.redirections if each.writes_file]
    handed_on: list[str] = []  # by `find -exec` or `xargs`
    for words in programs:
        if words[:2] in (("git", "rm"), ("git", "mv")):
            words = words[1:]
        names = [name for name in operands(words) if name not in ("{}", "+", ";")] + handed_on
        match words[0]:
            case "find":
                handed_on = _files_listed_by(words)
                files += handed_on if "-delete" in words else []
            case "xargs" if earlier:
                handed_on = _files_listed_by(earlier[-1].command.argv)
            case "rm" | "tee" | "truncate" | "touch" | "unlink":
                files += names
            case "mv" if handed_on:
                files += handed_on
            case "cp" | "mv" if names and not handed_on:
                target = names.pop(0 if words[1] == "-t" else -1)
                files += [target, *(f"{target}/{Path(name).name}" for name in names if not Path(target).suffix)]
                files += names if words[0] == "mv" else []
            case "sed" | "perl" if re.search(r" (?:-[a-zE\d]*i|--in-place)", " ".join(words)):
                files += names[1:]  # the first is the script
    return [name for name in files if not re.match(r"/dev/|\$(?!\{?HOME)", name)]


def _files_listed_by(words: Words) -> list[str]:
    """Return globs for what `find` finds. Of another program, such as `grep -l`, return where it looks."""
    if words[:1] != ("find",):
        return operands(words)[-1:]
    folders, _, tests = " ".join(words[1:]).partition(" -")
    names = re.findall(r"(?<!-not )(?<!! )-i?name (\S++)(?! -prune)", f"-{tests}") or ["*"]
    return [f"{folder}/**/{name}" for folder in re.findall(r"[^ (!]+", folders) for name in names]
