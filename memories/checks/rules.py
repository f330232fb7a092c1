"""Whether a call breaks a rule, given what the session did before. The hooks and the trial share this."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from memories.checks import triggers
from memories.checks.steps import Step
from memories.notes.note import Note
from memories.system import path_entries
from memories.system.shell import ShellCommand

_MOST_STEPS = 2000
_OPTION = re.compile(r"--?\w[\w-]*")


@dataclass(eq=False)
class Checkout:
    """The repository that a step acts on, with the rules that hold there."""

    root: Path
    branch: str
    rules: Sequence[Note] = ()


@dataclass
class Work:
    """What a session and its subagents have done, as far as rules depend on it."""

    steps: list[Step] = field(default_factory=list)
    is_known: bool = False  # what came before this process's first hook has been looked for
    edit_count: int = 0
    # Of this turn:
    prompt: str = ""
    changed: set[Path] = field(default_factory=set)
    sent_back: bool = False

    def add(self, done: list[Step]) -> None:
        for step in done:
            self.steps.append(replace(step, command=ShellCommand(), text="", added=""))
            edited = set(step.changes) - step.ignored
            self.edit_count += len(edited)
            self.changed |= edited
        del self.steps[:-_MOST_STEPS]

    def end_turn(self) -> list[Step]:
        """Return the step that stands for the end of this turn, if it has changed files."""
        files, self.changed = sorted(self.changed), set()
        return [Step(files[0].parent, changes=files, ends_turn=True)] if files else []


class RuleCheck(NamedTuple):
    """The rule was due. With no `wrong`, it was kept."""

    rule: Note
    wrong: str = ""
    may_stop: bool = True  # False: it only reminds, even in a guard

    @property
    def stops(self) -> bool:
        return bool(self.wrong and self.rule.guard and self.may_stop)


def judge_call(call: list[Step], before: list[Step], checkout_at: Callable[[Path], Checkout]) -> list[RuleCheck]:
    """Return how each rule fared that was due at one of a call's steps. Its first break is what counts."""
    due: dict[str, RuleCheck] = {}
    before = list(before)
    for step in call:
        for checkout in set(map(checkout_at, step.folders)):
            for rule in checkout.rules:
                judgement = judge(rule, step, before, checkout)
                if judgement and not (rule.id in due and due[rule.id].wrong):
                    due[rule.id] = judgement
        before.append(step)
    return list(due.values())


def judge(rule: Note, step: Step, before: Sequence[Step], checkout: Checkout) -> RuleCheck | None:
    """Return how the rule fared at this step, or None if it was not due.

    `before` holds the session's edits and the commands that ended, and then the earlier steps of the same line.
    """
    subject = _subject(rule, step, checkout)
    if subject and rule.on_branches:
        branches = [name or checkout.branch for name in step.branches or [""]]
        guarded = [name for wanted in rule.on_branches for name in fnmatch.filter(branches, wanted)]
        subject = f"{subject} on {guarded[0]}" if guarded else ""
    if not subject:
        return None
    found = RuleCheck(rule)
    if rule.must_run or rule.must_change:
        if not (after_edits := _judge_edits(rule, before, checkout, at_finish=step.ends_turn)):
            return None
        found = after_edits
    elif not (rule.must_have or rule.must_not_have):
        found = RuleCheck(rule, subject)
    if any(_contains(step, excuse) for excuse in rule.unless):
        return RuleCheck(rule)
    if not step.ends_turn and (wrong := _wrong_text(rule, step)):
        return RuleCheck(rule, wrong)
    return found


def _judge_edits(rule: Note, before: Sequence[Step], checkout: Checkout, *, at_finish: bool) -> RuleCheck | None:
    """Judge `must_run` and `must_change`, which are due only after an edit that is not committed yet.

    At the end of a turn, its last edits count even if they were committed.
    """
    uncommitted: list[Step] = []  # the newest first
    for step in reversed(before):
        if any(folder.is_relative_to(checkout.root) for folder in step.folders):
            is_commit = step.succeeded and triggers.is_done_by(step, "git commit")
            if is_commit and (not at_finish or any(_is_edit(each, [], checkout) for each in uncommitted)):
                break
            uncommitted.append(step)
    last_edit = next((place for place, step in enumerate(uncommitted) if _is_edit(step, rule.paths, checkout)), None)
    if last_edit is None:
        return None
    for command in rule.must_run:
        runs = [step for step in uncommitted[: last_edit + 1] if triggers.is_done_by(step, command)]
        if not runs or runs[0].succeeded is False:
            return RuleCheck(rule, f"`{command}` has not succeeded since the last edit")
    if rule.must_change and not any(_changed(step, rule.must_change, checkout) for step in uncommitted):
        return RuleCheck(rule, f"{' or '.join(rule.must_change)} has not changed too", may_stop=False)
    return RuleCheck(rule)


def _subject(rule: Note, step: Step, checkout: Checkout) -> str:
    """Return what the step does that the rule is about, or nothing."""
    needs_more = rule.must_run or rule.must_change
    if step.ends_turn:
        return "the turn ends" if rule.at_finish and needs_more and _is_edit(step, [], checkout) else ""
    for command in rule.commands:
        if triggers.is_done_by(step, command):
            return f"it runs `{command}`"
    # With these keys, `paths` say which edits count, and an edit is no occasion by itself.
    if needs_more or rule.must_have or not rule.paths:
        return ""
    files = _changed(step, rule.paths, checkout)
    return f"it changes {files[0]}" if files else ""


def _wrong_text(rule: Note, step: Step) -> str:
    """Return which of `must_have` and `must_not_have` the step's text fails, or nothing."""
    if rule.must_have and not any(_contains(step, wanted) for wanted in rule.must_have):
        return f"the command lacks `{'` or `'.join(rule.must_have)}`"
    for banned in rule.must_not_have:
        pattern = _as_whole_words(banned)
        if _contains(step, banned) and (_OPTION.fullmatch(banned) or re.search(pattern, step.text, re.IGNORECASE)):
            return f"the command has `{banned}`"
        if not step.programs and re.search(pattern, step.added):
            return f"the new lines have `{banned}`"
    return ""


def _as_whole_words(text: str) -> str:
    """Return a pattern for the text that does not match inside a longer word, as `any` would in `company`."""
    # A written-out line break ends a word too.
    start = r"(?:(?<![A-Za-z])|(?<=\\n))" if re.match("[A-Za-z]", text) else ""
    end = "(?![A-Za-z])" if re.match("[A-Za-z]", text[-1:]) else ""
    return start + re.escape(text) + end


def _contains(step: Step, wanted: str) -> bool:
    if _OPTION.fullmatch(wanted) and step.programs:
        return triggers.has_option(step.programs[0], wanted)
    return wanted.casefold() in step.text.casefold()


def _is_edit(step: Step, paths: list[str], checkout: Checkout) -> bool:
    """Return whether the step changes a file that counts. One that git ignores does only if `paths` name it."""
    names = _changed(step, paths or ["**"], checkout)
    return any(name in paths or checkout.root / name not in step.ignored for name in names)


def _changed(step: Step, entries: list[str], checkout: Checkout) -> list[str]:
    """Return the files of the step that these paths cover, each as the path spells it."""
    top = f"{checkout.root}/"
    names = [str(file) for file in (*step.reaches, *step.changes)]
    names += [name.removeprefix(top) for name in names if name.startswith(top)]
    # A shell command also changes what lies in a folder that it removes or moves, and what its own glob matches.
    takes_away = any({"rm", "mv"} & set(words[:2]) for words in step.programs)
    found = []
    for entry in entries:
        for path in path_entries.alternatives(entry):
            for name in names:
                reaches_in = (takes_away or "*" in name) and path_entries.matches(name, path_entries.fixed_part(path))
                if reaches_in or path_entries.matches(path, name):
                    found.append(name)
    return found
