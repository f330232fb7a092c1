"""Answers a tool call: with a guard before it, and with the notes on its command, its files and its error."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from os.path import normpath
from pathlib import Path

from django.conf import settings

from memories.checks.steps import Call
from memories.curation import usage
from memories.models import Memory, RepeatCause
from memories.notes.note import Kind
from memories.system import deferred, shell
from recall import triggered
from recall.events import busy_files, new_rules, starts, watching
from recall.events.hook_context import HookContext
from recall.events.protocol import HookAnswer
from recall.models import Trigger
from recall.triggered import Hit, NoteTriggers

_MOST_AT_ONCE = 3
_MOST_FOR_A_TRIGGER = 2  # or a busy file or command would bring two more each time, until the vault ran out
_MOST_LOOKED_AT = 50
_LIKENESS_BAR = 0.7
# An error's words in their output are being looked at, and have not happened.
_VIEWERS = {"cat", "cd", "find", "grep", "head", "less", "ls", "memem", "rg", "sed", "sort", "tail", "wc"}
_GIT_VIEWERS = {("git", "diff"), ("git", "grep"), ("git", "log"), ("git", "show")}
# Every kind of change touches these, so being edited says little about which note on them is meant.
_HUB_FILE = re.compile(
    r"""(?:readme|changelog)(?:(?:[._-].*)?\.(?:md|markdown|rst|txt|adoc))? | (?:claude|agents)(?:\.\w+)?\.md
      | .*\.lock | .*[.-]lock\.(?:json|ya?ml|hcl)
      | package\.json | pyproject\.toml | cargo\.toml | go\.mod""",
    re.IGNORECASE | re.VERBOSE,
)
_ORDINARY = 3  # importance; a lesser note waits for a surer sign that it is needed
_MAY_CURE = (Kind.FIX, Kind.ISSUE, "")


@dataclass(frozen=True)
class _CallPart:
    """A call's command, its error or one of its files, with the notes that fit it."""

    trigger: Trigger
    cause: str
    hits: list[Hit]
    notes_on_file: int = 0  # suitable or not
    added: str = ""  # the lines that the file gains


def before(hook: HookContext, call: Call) -> HookAnswer:
    refusal = watching.before(hook, call) if settings.MEMEM.guard else ""
    if not refusal and hook.origin.agent.takes_context_before_tools:
        starts.make_up_for_start(hook)
        watching.remind(hook, call)
        _give_for_call(hook, _match(hook, call))
    return replace(hook.answer(), refusal=refusal)


def after(hook: HookContext, call: Call, output: str, *, failed: bool) -> HookAnswer:
    watching.after(hook, call, output, failed=failed)
    starts.make_up_for_start(hook)
    watching.remind(hook, call)
    _give_for_output(hook, call.command, output, failed=failed)
    _give_for_call(hook, _match(hook, call))
    return hook.answer()


def _match(hook: HookContext, call: Call) -> list[_CallPart]:
    found = []
    if call.command:
        hits = _in_scope(hook, triggered.by_command(call.command))
        _record(hook, hits)
        found.append(_CallPart(Trigger.COMMAND, call.command, [hit for hit in hits if _suits_command(hit.note)]))
    for name in call.edits:
        found.append(_file_part(hook, name, _suits_edit, call.added.get(name, "")))
    for name in call.reads:
        hook.window.read.add(normpath(Path(hook.origin.cwd, name)))
        found.append(_file_part(hook, name, _suits_read))
    return found


def _file_part(hook: HookContext, name: str, suits: Callable[[Hit, Path], bool], added: str = "") -> _CallPart:
    file = Path(normpath(Path(hook.origin.cwd, name)))
    hits = _in_scope(hook, triggered.by_file(file, hook.scope.root))
    notes = {hit.note.id for hit in hits if hit.trigger.rpartition("/")[2] == file.name}
    return _CallPart(Trigger.FILE, name, [hit for hit in hits if suits(hit, file)], len(notes), added)


def _in_scope(hook: HookContext, hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.note.project in hook.projects]


def _suits_command(note: NoteTriggers) -> bool:
    """Return whether to give the note before its command. A minor trap waits for its error."""
    return note.guard or note.importance >= _ORDINARY or not note.errors


def _suits_edit(hit: Hit, file: Path) -> bool:
    return hit.note.guard or _is_about(hit, file) or not _HUB_FILE.fullmatch(file.name)


def _suits_read(hit: Hit, file: Path) -> bool:
    """Return whether to give the note when the file is read. What answers an edit arrives only after it."""
    return _is_about(hit, file) and hit.note.importance >= _ORDINARY


def _is_about(hit: Hit, file: Path) -> bool:
    """Return whether the note names this file, and at most one more, such as its test."""
    most_paths = 1 if _HUB_FILE.fullmatch(file.name) else 2
    return hit.trigger.rpartition("/")[2] == file.name and len(hit.note.paths) <= most_paths


def _give_for_call(hook: HookContext, found: list[_CallPart]) -> None:
    for part in found:
        _give(hook, part)
    new_rules.give(hook, triggered.last_revision())


def _give_for_output(hook: HookContext, command: str, output: str, *, failed: bool) -> None:
    hits = _in_scope(hook, triggered.by_error(output))
    if hits:
        cause = f"{hits[0].trigger} (from: {command})" if command else hits[0].trigger
        _give(hook, _CallPart(Trigger.ERROR, cause, hits))
        if failed or not _only_views(command):
            _count_repeats(hook, hits)
    elif failed and output:
        _give_likely_cure(hook, output)


def _give(hook: HookContext, part: _CallPart) -> None:
    """Give the best few notes. Those that the context has already count towards their trigger's share."""
    hits = part.hits[:_MOST_LOOKED_AT]
    hook.mark_in_use(hit.note.id for hit in hits)
    seen = hook.window.seen
    rows = {memory.id: memory for memory in triggered.memories_of(hit for hit in hits if hit.note.id not in seen)}
    taken: Counter[str] = Counter()
    chosen = {}
    for hit in hits:
        memory = rows.get(hit.note.id)
        if hit.note.id in seen:
            taken[hit.trigger] += 1
        elif memory and taken[hit.trigger] < _MOST_FOR_A_TRIGGER and _is_worth_giving(hook, memory, hit, part):
            taken[hit.trigger] += 1
            chosen[memory.id] = memory
    hook.deliver_notes(part.trigger, part.cause, list(chosen.values())[:_MOST_AT_ONCE])


def _is_worth_giving(hook: HookContext, memory: Memory, hit: Hit, part: _CallPart) -> bool:
    """A rule that is watched speaks only when it is broken, so keeping it costs the agent nothing."""
    if part.trigger != Trigger.ERROR and watching.is_watched(memory):
        return False
    if part.trigger == Trigger.FILE and busy_files.is_noise(hook, memory, hit.trigger, part.notes_on_file, part.added):
        return False
    return hook.is_needed(memory)


def _give_likely_cure(hook: HookContext, error: str) -> None:
    """Give a fix that resembles the error, if it has no triggers yet. Test output resembles too many others."""
    alike = [each.memory for each in hook.rank(error) if each.passes and each.confidence >= _LIKENESS_BAR]
    cures = [memory for memory in alike if memory.needs_triggers and memory.kind in _MAY_CURE][:1]
    hook.mark_in_use(memory.id for memory in cures)
    hook.deliver_notes(Trigger.ERROR, error, list(filter(hook.is_needed, cures)))


def _record(hook: HookContext, hits: list[Hit]) -> None:
    if hits:
        hook.record_matches({hit.note.id: 1 for hit in hits[:_MOST_LOOKED_AT]})


def _count_repeats(hook: HookContext, hits: list[Hit]) -> None:
    _record(hook, hits)
    if hook.window.logged and hook.window.session:
        for memory in filter(hook.applies, triggered.memories_of(hits[:_MOST_AT_ONCE])):
            deferred.submit(partial(usage.count_repeat, memory, hook.window.session, RepeatCause.ERROR_AGAIN))


def _only_views(line: str) -> bool:
    commands = shell.split(line)
    return bool(commands) and all(words[0] in _VIEWERS or words[:2] in _GIT_VIEWERS for words in commands)
