"""Whether a step breaks a rule, given what the session did before. The hooks and the trial share this."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from memories.checks import triggers
from memories.checks.steps import Step
from memories.notes.note import Note
from memories.system import path_entries

_MOST_STEPS = 2000
FINISH = Step(Path("/"))  # stands for the end of a turn in which the agent changed files


@dataclass
class Work:
    """What a session and its subagents have done, as far as rules depend on it."""

    steps: list[Step] = field(default_factory=list)
    is_known: bool = False  # what came before this process's first hook has been looked for
    edit_count: int = 0
    changed_in_turn: set[Path] = field(default_factory=set)  # the folders of the files that it changed
    sent_back: bool = False  # in this turn

    def add(self, done: list[Step]) -> None:
        folders = {file.parent for step in done for file in step.changes}
        self.steps += [replace(step, text="", added="") for step in done]
        del self.steps[:-_MOST_STEPS]
        self.edit_count += bool(folders)
        self.changed_in_turn |= folders


class Checkout(NamedTuple):
    """The repository that a step acts on."""

    root: Path
    branch: str


class Judgement(NamedTuple):
    """The rule was due. With no `wrong`, it was kept."""

    wrong: str = ""
    may_stop: bool = True  # False: it only reminds, even in a guard


def judge(rule: Note, step: Step, before: Sequence[Step], checkout: Checkout) -> Judgement | None:
    """Return how the rule fared at this step, or None if it was not due.

    `before` holds the session's edits and the commands that succeeded, and then the earlier steps of the same line.
    """
    branch = step.branch or checkout.branch
    if rule.on_branches and not any(fnmatchcase(branch, wanted) for wanted in rule.on_branches):
        return None
    subject = _subject(rule, step, checkout.root)
    if not subject:
        return None
    uncommitted = _since_last_commit(before, checkout.root)
    edits = [place for place, each in enumerate(uncommitted) if _is_edit(each, rule, checkout.root)]
    if (rule.must_run or rule.must_change) and not edits:
        return None
    if any(_contains(step, excuse) for excuse in rule.unless):
        return Judgement()
    if not (rule.must_run or rule.must_have or rule.must_not_have or rule.must_change):
        return Judgement(f"{subject} on {branch}" if rule.on_branches else subject)
    if wrong := _wrong_text(rule, step):
        return Judgement(wrong)
    for command in rule.must_run:
        if not any(triggers.is_done_by(each, command) for each in uncommitted[edits[-1] :]):
            return Judgement(f"`{command}` has not succeeded since the last edit")
    if rule.must_change and not any(_changed(each, rule.must_change, checkout.root) for each in uncommitted):
        return Judgement(f"{' or '.join(rule.must_change)} has not changed too", may_stop=False)
    return Judgement()


def _subject(rule: Note, step: Step, root: Path) -> str:
    """Return what the step does that the rule is about, or nothing."""
    if step is FINISH:
        return "the turn ends" if rule.at_finish and (rule.must_run or rule.must_change) else ""
    for command in rule.commands:
        if triggers.is_done_by(step, command):
            return f"it runs `{command}`"
    # With these keys, `paths` say which edits count, and an edit is no occasion by itself.
    if rule.must_run or rule.must_change or rule.must_have:
        return ""
    files = _changed(step, rule.paths, root)
    return f"it changes {files[0]}" if files else ""


def _wrong_text(rule: Note, step: Step) -> str:
    """Return which of `must_have` and `must_not_have` the step's text fails, or nothing."""
    if step is FINISH:
        return ""
    if rule.must_have and not any(_contains(step, wanted) for wanted in rule.must_have):
        return f"the command lacks `{'` or `'.join(rule.must_have)}`"
    for banned in rule.must_not_have:
        if _is_option(banned) and step.programs:
            if triggers.has_option(step.programs[0], banned):
                return f"the command has `{banned}`"
        elif re.search(_as_whole_words(banned), step.text, re.IGNORECASE):
            return f"the command has `{banned}`"
        elif re.search(_as_whole_words(banned), step.added):
            return f"the new lines have `{banned}`"
    return ""


def _contains(step: Step, wanted: str) -> bool:
    if _is_option(wanted) and step.programs:
        return triggers.has_option(step.programs[0], wanted)
    return wanted.casefold() in step.text.casefold()


def _is_option(text: str) -> bool:
    return bool(re.fullmatch(r"--?\w[\w-]*", text))


def _as_whole_words(text: str) -> str:
    """Return a pattern for the text that does not match inside a longer word, as `any` would in `company`."""
    start = r"(?:(?<![A-Za-z])|(?<=\\n))" if re.match("[A-Za-z]", text) else ""
    end = "(?![A-Za-z])" if re.match("[A-Za-z]", text[-1:]) else ""
    return start + re.escape(text) + end


def _since_last_commit(steps: Sequence[Step], root: Path) -> Sequence[Step]:
    """Return the steps in this repository that follow its last commit."""
    found: list[Step] = []
    for step in reversed(steps):
        if step.has_run and step.folder.is_relative_to(root) and triggers.is_done_by(step, "git commit"):
            break
        if any(path.is_relative_to(root) for path in (step.folder, *step.changes)):
            found.append(step)
    return found[::-1]


def _is_edit(step: Step, rule: Note, root: Path) -> bool:
    """Return whether the step changes a file that counts. With no `paths`, all do but git's own and captured output."""
    if rule.paths:
        return bool(_changed(step, rule.paths, root))
    return any(not name.startswith(".git/") and not name.endswith(".log") for name in _changed(step, ["**"], root))


def _changed(step: Step, entries: Sequence[str], root: Path) -> list[str]:
    """Return the files of the step that these paths cover, each as the path spells it."""
    found = []
    for file in step.changes:
        names = [file.as_posix()]
        if file.is_relative_to(root):
            names.append(file.relative_to(root).as_posix())
        found += [name for name in names if any(_covers(entry, name, step) for entry in entries)]
    return found


def _covers(entry: str, name: str, step: Step) -> bool:
    """A shell command also changes what lies in a folder that it removes or moves, and what its own glob matches."""
    if path_entries.covers(entry, name):
        return True
    takes_away = any({"rm", "mv"} & set(words[:2]) for words in step.programs)
    if not (takes_away or path_entries.is_glob(name)):
        return False
    return any(path_entries.matches(name, path_entries.fixed_part(path)) for path in path_entries.alternatives(entry))
