"""What a shell line is for, as far as telling a failure and its cure needs to know."""

import re
from functools import cached_property

from memories.safety.redaction import clean
from memories.system import shell
from memories.system.shell import Words

_SHOWN_CHARS = 400
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"")
_HERE_DOCUMENT = re.compile(r"(?s)(<<-?\s*['\"]?(\w+)['\"]?[^\n]*)\n.*?(?:\n\s*\2\b|\Z)")
_WRITTEN_TEXT = re.compile(rf"\b(echo|printf)(?: -\w+)? (?:{_QUOTED.pattern})(?=\s*(?:>(?!&)|\|\s*tee\b))")
_WRITTEN_FILE = re.compile(r"(?<![\d&])>>?\s*(?!/dev/)([\w./-]+)|\btee (?:-a )?([\w./-]+)|\bsed -i.* ([\w./-]+)")
_PRINTERS = {"cat", "head", "tail", "less", "sed", "awk", "jq", "grep", "egrep", "rg", "nl", "bat", "diff"}
_LOOKERS = {
    *_PRINTERS,
    *("cd", "ls", "pwd", "echo", "printf", "find", "tree", "wc", "sort", "uniq", "cut", "tr", "tee", "which"),
    *("type", "file", "stat", "test", "[", "true", "sleep", "for", "done", "fi", "ps", "pgrep", "lsof"),
}
_GIT_LOOKERS = {"status", "log", "diff", "show", "grep", "blame", "ls-files", "rev-parse"}
_RUNNERS = {"run", "exec"}  # they say nothing of what is run


class Line:
    def __init__(self, text: str) -> None:
        # What a command writes into a file is a file's text.
        self.text = _WRITTEN_TEXT.sub(r"\1 …", _HERE_DOCUMENT.sub(r"\1 …", text)).strip()
        self._bare = _QUOTED.sub("''", self.text).replace("\\\n", " ")
        self._commands = _commands_in(self._bare)
        self._doers = [words for words in self._commands if not _only_looks(words)]

    @cached_property
    def shown(self) -> str:
        """Redacted before it is cut, or half a secret would get through."""
        text = clean(self.text)
        return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"

    @property
    def words(self) -> list[str]:
        """Of the commands that do something."""
        return [word for words in self._doers for word in words]

    @property
    def programs(self) -> list[str]:
        return [words[0] for words in self._commands]

    @property
    def variables(self) -> set[str]:
        return set(re.findall(r"(?<!\S)[A-Z][A-Z0-9_]*=\S*", self.text))

    @property
    def edits(self) -> list[str]:
        """The files that it writes text of its own into, as `cat > a.py <<EOF` does."""
        if any(words[:2] != ("sed", "-i") for words in self._doers):
            return []
        return ["".join(names) for names in _WRITTEN_FILE.findall(self._bare)]

    @property
    def only_looks(self) -> bool:
        return not self._doers

    @property
    def prints_a_file(self) -> bool:
        starts = [words for part in re.split(r"&&|\|\||[;\n]", self._bare) for words in _commands_in(part)[:1]]
        return any(words[0] in _PRINTERS or words[:2] in (("git", "show"), ("git", "diff")) for words in starts)

    @property
    def hides_status(self) -> bool:
        """It exits 0 whatever happened, as it does when piped into `tail` or followed by `|| true`."""
        return bool(re.search(r"[|;\n]", self._bare)) and not self.prints_a_file

    def does_the_job_of(self, failed: "Line") -> bool:
        """The same program on the same task, or another program on it: `pnpm install` after `npm install`."""
        wanted = _task(failed._doers[-1])
        for words in self._doers:
            task = _task(words)
            if all(word in task for word in wanted[:2]) or (wanted[1:] and wanted[1:2] == task[1:2]):
                return True
        return False


def _commands_in(line: str) -> list[Words]:
    """Without their wrappers, such as `sudo`, `xargs`, `uv run` and `git -C dir`."""
    commands = [shell.commands_in(" ".join(words))[-1:] for words in shell.split(line)]
    return [("git", *words[3:]) if words[:2] == ("git", "-C") else words for found in commands for words in found]


def _only_looks(words: Words) -> bool:
    if words[0] == "git":
        return bool(_GIT_LOOKERS.intersection(words[1:3]))
    return words[0] in _LOOKERS and words[:2] != ("sed", "-i")


def _task(words: Words) -> list[str]:
    return [word.removeprefix("./") for word in words if not word.startswith("-") and word not in _RUNNERS]
