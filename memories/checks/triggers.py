"""Matching a note's `commands` and `errors`, and telling a useful trigger from one that would always fire."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from memories.checks import steps
from memories.checks.output import COLOUR_CODE
from memories.safety.redaction import MASK
from memories.system import shell
from memories.system.shell import Words

_SHORTEST_ERROR = 4  # such as a linter's code

# Programs that do too many things for their name alone to say what is being done.
_EVERYDAY_PROGRAMS = """
    awk bash cargo cat cd chmod cp curl cut diff docker echo env export find gh git go grep head jq ls mkdir mv node npm
    npx pnpm printf pwd python python3 rg rm sed sh sleep sort source sudo tail tee test touch tr true uniq uv wc which
    xargs yarn zsh
"""
_EVERYDAY_COMMANDS = {
    *((program,) for program in _EVERYDAY_PROGRAMS.split()),
    *(("git", action) for action in ("status", "diff", "log", "show")),
    *((runner, "run") for runner in ("npm", "pnpm", "yarn", "bun", "uv")),
    ("ls", "-la"),
}
# What the errors of every program are made of.
_EVERYDAY_ERROR_WORDS = """
    a aborted an argument assertion assertionerror at attributeerror bad bash build call can cannot code command
    compilation could denied directory does enoent err error errors exception exist exists exit exited expected fail
    failed failing fails failure fatal file find for found has in invalid is keyerror last line missing module most no
    non not npm occurred of open or out panic permission process recent returned runtimeerror sh stack status such
    syntax syntaxerror test tests the timed timeout to trace traceback type typeerror unable undefined unexpected
    unknown usage valueerror warn warning was with zero 错误 失败 异常 警告 报错
"""
_GENERIC = frozenset(_EVERYDAY_ERROR_WORDS.split())
# Options whose short form is the same in most programs. The first letter alone will not do: `-a` is not `--amend`.
_SHORT_OPTIONS = {
    **{f"--{name}": name[0] for name in ("all", "delete", "detach", "draft", "editable", "force", "global")},
    **{f"--{name}": name[0] for name in ("in-place", "interactive", "message", "recursive", "volumes", "yes")},
    **{"--save-dev": "D", "--set-upstream": "u", "--upgrade": "U"},
}
_LOOKING_OPTIONS = {"--help", "--version", "--dry-run", "--list"}
_LOOKING_VERBS = {"help", "list", "ls", "show", "status", "view", "diff", "log", "-l"}
_WORD_BOUNDARY = re.compile(r"\Z|[/:=@.]|(?<=.[/:=])|(?<=[A-Za-z])\d")


def runs(line: str, trigger: str) -> bool:
    """Return whether a shell line runs the trigger's commands."""
    return begins_any(programs_of(line), parsed(trigger))


def programs_of(line: str) -> list[Words]:
    """Return every command that a shell line may run."""
    return [words for step in steps.of_line(line) for words in step.programs]


@lru_cache(maxsize=50_000)
def parsed(trigger: str) -> list[Words]:
    """Return a trigger's commands, in the form in which they are matched."""
    return list(map(steps.usual_spelling, shell.split(trigger)))


def begins_any(commands: list[Words], trigger: list[Words]) -> bool:
    """`runs`, for a line and a trigger that are split already."""
    return bool(trigger) and all(any(_begins(words, wanted) for words in commands) for wanted in trigger)


def is_done_by(step: steps.Step, trigger: str) -> bool:
    """Return whether the step does what the trigger's last command says, and does not only look or ask for help."""
    commands = parsed(trigger)
    if not commands or commands[-1][0] not in step.program_names:
        return False
    wanted = commands[-1]
    return any(_begins(words, wanted) and not _only_looks(words, wanted) for words in step.programs)


def has_option(words: Words, wanted: str) -> bool:
    """Return whether the command has the option in any spelling: `-rf`, `-f -r`, or `--recursive --force`."""
    missing = _letters(wanted, words) or {wanted}
    for word in words[1:]:
        if _is_word(word, wanted):
            return True
        if not (word.startswith("--") and wanted.startswith("--")):  # `--delete` is not `--detach`
            missing -= _letters(word, words)
    return not missing


def shows(output: str, fragment: str) -> bool:
    """Whether the output has the fragment, letter for letter."""
    wanted = plain(fragment)
    return bool(wanted) and wanted in plain(output)


def plain(output: str) -> str:
    """Without colours, and without the spacing that depends on a terminal's width."""
    return " ".join(COLOUR_CODE.sub("", output).split())


def is_specific_command(trigger: str) -> bool:
    return any(words not in _EVERYDAY_COMMANDS for words in shell.split(trigger))


def is_specific_error(fragment: str) -> bool:
    text = plain(fragment).casefold()
    own_words = [word for word in re.findall(r"\w+", text) if word not in _GENERIC and not re.fullmatch(r"\d\d?", word)]
    return len(text) >= _SHORTEST_ERROR and bool(own_words)


def _begins(words: Words, wanted: Words) -> bool:
    """Options may come in between or later: `git --no-pager push origin --force` begins as `git push --force`."""
    if wanted[0] not in steps.names_of(words[0]):
        return False
    given = pairwise(words)
    for before, word in pairwise(wanted):
        if word.startswith("-"):
            is_found = has_option(words, word)
        elif before.startswith("-"):  # it may be that option's value, and so come wherever that does
            is_found = any(_is_word(each, word) for each in words[1:])
        else:
            is_found = _comes_next(word, given)
        if not is_found:
            return False
    return True


def _comes_next(wanted: str, given: Iterator[tuple[str, str]]) -> bool:
    """Take words, each with the one before it, up to the first that is no option and may be no option's value."""
    for before, word in given:
        if _is_word(word, wanted):
            return True
        if not word.startswith("-") and not re.fullmatch(r"-(?!-no-)[^=]*", before):
            break
    return False


def _only_looks(words: Words, wanted: Words) -> bool:
    """Return whether the command changes nothing, as `git stash list` and `npm install --help` do not."""
    rest = [word for word in words[1:] if word not in wanted]
    if _LOOKING_OPTIONS.intersection(rest) or rest[-1:] == ["-h"]:
        return True
    if words[:2] in (("git", "clean"), ("git", "push")):
        return has_option(words, "-n")
    takes_subcommand = steps.unversioned(words[0]) in steps.HAVE_SUBCOMMANDS and wanted[-1] not in steps.PACKAGE_VERBS
    return takes_subcommand and dict(pairwise(words)).get(wanted[-1]) in _LOOKING_VERBS


def _letters(option: str, words: Words) -> set[str]:
    """Return the one-letter options that a word stands for in this command."""
    if option == "--no-verify":
        return {"n"} if "commit" in words else set()  # to `git push`, -n is a dry run
    if option in _SHORT_OPTIONS:
        return {_SHORT_OPTIONS[option]}
    # More letters than these are one word, as in `find -delete`.
    return set(option[1:].replace("R", "r")) if re.fullmatch(r"-[A-Za-z]{1,4}", option) else set()


def _is_word(word: str, wanted: str) -> bool:
    """A path, a task's name or an option may go on, as `docs/plan.md` does from `docs`. `builder` is not `build`."""
    if MASK in wanted:  # it stands for any credential
        return word.startswith(wanted.partition(MASK)[0])
    return word.startswith(wanted) and bool(_WORD_BOUNDARY.match(word, len(wanted)))
