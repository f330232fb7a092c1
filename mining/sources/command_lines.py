"""What a shell line is for, as far as telling a failure and its cure needs to know."""

import re
from functools import cached_property
from itertools import pairwise

from memories.safety.redaction import clean
from memories.system import shell
from memories.system.shell import ShellCommand, Words

_SHOWN_CHARS = 400
# In a script that is passed as one word, as to `ssh` or `bash -c`.
_QUOTED_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*['\"\\]*[A-Za-z_]")
_PRINTERS = {"cat", "head", "tail", "less", "sed", "awk", "jq", "grep", "egrep", "rg", "nl", "bat", "diff"}
_LOOKERS = {
    *_PRINTERS,
    *("cd", "ls", "pwd", "echo", "printf", "find", "tree", "wc", "sort", "uniq", "cut", "tr", "tee", "which"),
    *("type", "file", "stat", "test", "[", "[[", "true", "sleep", "ps", "pgrep", "lsof"),
}
_GIT_LOOKERS = {"status", "log", "diff", "show", "grep", "blame", "ls-files", "rev-parse"}
_RUNNERS = {"run", "exec"}  # they say nothing of what is run
_PIPES = ("|", "|&")


class Line:
    def __init__(self, text: str) -> None:
        commands = shell.parse(text).commands
        self.text = _without_file_text(text, commands).strip()
        self._commands = [command for command in commands if not command.depth]
        self._argvs = [_innermost(command) for command in commands if command.words]
        self._doers = [words for words in self._argvs if not _only_looks(words)]

    @cached_property
    def shown(self) -> str:
        """The line as it is stored. It is redacted before it is cut, or half a secret would get through."""
        text = clean(self.text)
        return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"

    @property
    def words(self) -> list[str]:
        """The words of the commands that do something, without messages and other quoted text."""
        return [word for words in self._doers for word in words]

    @property
    def programs(self) -> list[str]:
        return [words[0] for words in self._argvs]

    @property
    def variables(self) -> set[str]:
        return set(re.findall(r"(?<!\S)[A-Z][A-Z0-9_]*=\S*", self.text))

    @property
    def edits(self) -> list[str]:
        """The files that it writes text of its own into, as `cat > a.py <<EOF` does."""
        if any(words[:2] != ("sed", "-i") for words in self._doers):
            return []
        return [file for command in self._commands for file in _written_files(command) if not file.startswith("/dev/")]

    @property
    def only_looks(self) -> bool:
        return not self._doers

    @property
    def prints_a_file(self) -> bool:
        is_piped_into = False
        for command in self._commands:
            if command.words and not is_piped_into:
                words = _innermost(command)
                if words[0] in _PRINTERS or words[:2] in (("git", "show"), ("git", "diff")):
                    return True
            is_piped_into = command.operator in _PIPES
        return False

    @property
    def hides_status(self) -> bool:
        """Whether it exits 0 whatever happened, as it does when piped into `tail` or followed by `|| true`."""
        return (
            any(command.operator not in ("&&", "&", "") for command in self._commands[:-1]) and not self.prints_a_file
        )

    def does_the_job_of(self, failed: "Line") -> bool:
        """Whether it runs the same program on the same task, or another one on it: `pnpm install` for `npm install`."""
        wanted = _task(failed._doers[-1])
        for words in self._doers:
            task = _task(words)
            if all(word in task for word in wanted[:2]) or (wanted[1:] and wanted[1:2] == task[1:2]):
                return True
        return False


def _without_file_text(line: str, commands: list[ShellCommand]) -> str:
    """Return the line with an ellipsis for each here-document, and for what `echo` or `printf` writes into a file."""
    cuts = []
    for command, following in pairwise([*commands, ShellCommand()]):
        cuts += [(document.start, document.end) for document in command.here_documents]
        if _echoes_into_file(command, following):
            cuts.append((command.words[0].end, command.words[-1].end))
        for word in command.words:
            opening = _QUOTED_HERE_DOCUMENT.search(line, word.start, word.end)
            if opening and (line_break := line.find("\n", opening.end(), word.end)) >= 0:
                cuts.append((line_break, word.end))
    kept = []
    position = 0
    for start, end in sorted(cuts):
        if start >= position:
            kept.append(line[position:start])
            position = end
    return " …".join([*kept, line[position:]])


def _echoes_into_file(command: ShellCommand, following: ShellCommand) -> bool:
    """Whether `echo` or `printf` writes quoted text into a file. A bare `echo 20 > .nvmrc` is worth keeping."""
    if command.argv[:1] not in (("echo",), ("printf",)):
        return False
    has_quotes = any(len(word.text) < word.end - word.start for word in command.words)
    is_teed = command.operator in _PIPES and bool(following.words) and _innermost(following)[0] == "tee"
    return has_quotes and (is_teed or bool(_written_files(command)))


def _written_files(command: ShellCommand) -> list[str]:
    files = [each.target.text for each in command.redirections if each.operator in (">", ">>", ">|")]
    words = shell.unwrap(command.argv)[-1] if command.words else ()
    if words[:1] == ("tee",):
        files += [word for word in words[1:] if not word.startswith("-")]
    elif words[:2] == ("sed", "-i"):
        files.append(words[-1])
    return files


def _innermost(command: ShellCommand) -> Words:
    """Return the words without wrappers, such as `sudo` and `git -C dir`. A word with spaces is blanked."""
    words = shell.unwrap(command.argv)[-1]
    if words[:2] == ("git", "-C"):
        words = ("git", *words[3:])
    return (words[0], *("" if re.search(r"\s", word) else word for word in words[1:]))


def _only_looks(words: Words) -> bool:
    if words[0] == "git":
        return bool(_GIT_LOOKERS.intersection(words[1:3]))
    return words[0] in _LOOKERS and words[:2] != ("sed", "-i")


def _task(words: Words) -> list[str]:
    return [word.removeprefix("./") for word in words if not word.startswith("-") and word not in _RUNNERS]
