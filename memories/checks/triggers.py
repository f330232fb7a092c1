"""Matching a note's `commands` and `errors`, and telling a useful trigger from one that would always fire."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from memories.checks import steps
from memories.checks.error_lines import COLOUR_CODE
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


def runs(line: str, trigger: str) -> bool:
    """Return whether a shell line runs a command that begins as the trigger does."""
    return begins_any(programs_of(line), parsed(trigger))


def programs_of(line: str) -> list[Words]:
    """Return every command that a shell line may run."""
    return [words for step in steps.of_line(line, Path("/")) for words in step.programs]


@lru_cache(maxsize=2000)
def parsed(trigger: str) -> list[Words]:
    """Return a trigger's commands, in the form in which they are matched."""
    return [steps.usual_spelling(words) for words in shell.split(trigger)]


def begins_any(commands: Sequence[Words], trigger: Sequence[Words]) -> bool:
    """`runs`, for a line and a trigger that are split already. A trigger of several commands needs them all."""
    return bool(trigger) and all(any(_begins(words, wanted) for words in commands) for wanted in trigger)


def is_done_by(step: steps.Step, trigger: str) -> bool:
    """Return whether the step does what the trigger's last command says, and does not only look or ask for help."""
    for wanted in parsed(trigger)[-1:]:
        return any(_begins(words, wanted) and not _only_looks(words, wanted) for words in step.programs)
    return False


def has_option(words: Words, wanted: str) -> bool:
    """Return whether the command has the option in any spelling: `-rf`, `-f -r`, or `--recursive --force`."""
    if any(_is_word(word, wanted) for word in words[1:]):
        return True
    given = {letter for word in words[1:] for letter in _letters(word, words)}
    letters = _letters(wanted, words)
    if wanted.startswith("--"):
        given = {letter for word in words[1:] if not word.startswith("--") for letter in _letters(word, words)}
    return bool(letters) and letters <= given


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
    """Options may come in between or later: `git -C app push origin --force` begins as `git push --force`."""
    if wanted[0] not in (words[0], words[0].partition("@")[0], steps.unversioned(words[0])):
        return False
    place = 1
    for number, word in enumerate(wanted[1:], start=1):
        if word.startswith("-"):
            if not has_option(words, word):
                return False
        elif wanted[number - 1].startswith("-"):  # it may be that option's value, and so come wherever that does
            if not any(_is_word(each, word) for each in words[place:]):
                return False
        elif not (place := _place_after(word, words, place)):
            return False
    return True


def _only_looks(words: Words, wanted: Words) -> bool:
    """Return whether the command changes nothing, as `git stash list` and `npm install --help` do not."""
    rest = [word for word in words[1:] if word not in wanted]
    if _LOOKING_OPTIONS.intersection(rest) or rest[-1:] == ["-h"]:
        return True
    if words[:2] in (("git", "clean"), ("git", "push")) and has_option(words, "-n"):
        return True
    takes_subcommand = steps.unversioned(words[0]) in steps.HAVE_SUBCOMMANDS and wanted[-1] not in steps.PACKAGE_VERBS
    following = words[words.index(wanted[-1]) + 1 :] if wanted[-1] in words else words[len(wanted) :]
    return takes_subcommand and bool(_LOOKING_VERBS.intersection(following[:1]))


def _letters(option: str, words: Words) -> set[str]:
    """Return the one-letter options that a word stands for in this command."""
    if option == "--no-verify":
        return {"n"} if "commit" in words else set()  # to `git push`, -n is a dry run
    if option in _SHORT_OPTIONS:
        return {_SHORT_OPTIONS[option]}
    # More letters than these are one word, as in `find -delete`.
    return set(option[1:].replace("R", "r")) if re.fullmatch(r"-[A-Za-z]{1,4}", option) else set()


def _place_after(wanted: str, words: Words, start: int) -> int:
    """Where the words go on after the next one that is no option or option's value, or 0 if that is another."""
    for place in range(start, len(words)):
        if _is_word(words[place], wanted):
            return place + 1
        if not words[place].startswith("-") and not _may_take_value(words[place - 1]):
            break
    return 0


def _may_take_value(word: str) -> bool:
    return word.startswith("-") and not word.startswith("--no-") and "=" not in word


def _is_word(word: str, wanted: str) -> bool:
    """A path, a task's name or an option may go on, as `docs/plan.md` does from `docs`. `builder` is not `build`."""
    if MASK in wanted:  # it stands for any credential
        return word.startswith(wanted.partition(MASK)[0])
    if not word.startswith(wanted):
        return False
    if word == wanted or (len(wanted) > 1 and wanted.endswith(("/", ":", "="))):
        return True
    following = word[len(wanted)]
    return following in "/:=@." or (following.isdecimal() and wanted[-1:].isalpha())
