"""What a tool call is answered with: a guard before it, and the notes on its command, its files and its error."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from os.path import normpath
from pathlib import Path

from django.conf import settings

from memories import repeats
from memories.models import RepeatCause
from memories.note import Kind
from memories.system import deferred, shell
from recall import triggered
from recall.models import Trigger
from recall.moments import starts
from recall.moments.events import Answer, Call
from recall.moments.place import Place
from recall.triggered import Hit, NoteTriggers

_MOST_AT_ONCE = 3
_MOST_FOR_A_TRIGGER = 2  # or a busy file or command would bring two more each time, until the vault ran out
_MOST_LOOKED_AT = 50
_LIKENESS_BAR = 0.7
_GUARD_HEADING = "memem guard: the user asked that this kind of call be stopped once, as a reminder"
_GUARD_ENDING = "Follow the note. If the call is right all the same, make it again, and it will run."
# An error's words in their output are being looked at, and have not happened.
_VIEWERS = {"cat", "cd", "find", "grep", "head", "less", "ls", "memem", "rg", "sed", "sort", "tail", "wc"}
_GIT_VIEWERS = {("git", "diff"), ("git", "grep"), ("git", "log"), ("git", "show")}
# Every kind of change touches these, so being edited says little about which note on them is meant.
_BUSY_FILE = re.compile(
    r"""(?:readme|changelog)(?:(?:[._-].*)?\.(?:md|markdown|rst|txt|adoc))? | (?:claude|agents)(?:\.\w+)?\.md
      | .*\.lock | .*[.-]lock\.(?:json|ya?ml|hcl)
      | package\.json | pyproject\.toml | cargo\.toml | go\.mod""",
    re.IGNORECASE | re.VERBOSE,
)
_ORDINARY = 3  # importance; a lesser note waits for a surer sign that it is needed
_MAY_CURE = (Kind.FIX, Kind.ISSUE, "")


@dataclass(frozen=True)
class _Match:
    """The notes that fit a call's command, or one of its files."""

    trigger: Trigger
    cause: str
    hits: list[Hit]
    may_stop: bool = True


def before(place: Place, call: Call) -> Answer:
    found = _match(place, call)
    refusal = _guard(place, found) if settings.MEMEM.guard else ""
    if not refusal and place.origin.agent.takes_context_before_tools:
        starts.make_up_for_start(place)
        _give_for_call(place, found)
    return replace(place.answer(), refusal=refusal)


def after(place: Place, call: Call, output: str, *, failed: bool) -> Answer:
    starts.make_up_for_start(place)
    _give_for_output(place, call.command, output, failed=failed)
    _give_for_call(place, _match(place, call))
    return place.answer()


def _match(place: Place, call: Call) -> list[_Match]:
    found = []
    if call.command:
        hits = _ours(place, triggered.by_command(call.command))
        _record(place, hits)
        found.append(_Match(Trigger.COMMAND, call.command, [hit for hit in hits if _suits_command(hit.note)]))
    for name in call.edits:
        hits = _file_hits(place, name)
        found.append(_Match(Trigger.FILE, name, [hit for hit in hits if _suits_edit(hit, Path(name))]))
    for name in call.reads:
        hits = _file_hits(place, name)
        found.append(_Match(Trigger.FILE, name, [hit for hit in hits if _suits_read(hit, Path(name))], may_stop=False))
    return found


def _file_hits(place: Place, name: str) -> list[Hit]:
    file = Path(normpath(Path(place.origin.cwd, name)))
    return _ours(place, triggered.by_file(file, place.scope.root))


def _ours(place: Place, hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.note.project in place.projects]


def _suits_command(note: NoteTriggers) -> bool:
    """A minor trap comes with its error, if that happens."""
    return note.guard or note.importance >= _ORDINARY or not note.errors


def _suits_edit(hit: Hit, file: Path) -> bool:
    return hit.note.guard or _is_about(hit, file) or not _BUSY_FILE.fullmatch(file.name)


def _suits_read(hit: Hit, file: Path) -> bool:
    """What answers an edit arrives after it, so a note on this very file has to come when the file is read."""
    return _is_about(hit, file) and hit.note.importance >= _ORDINARY


def _is_about(hit: Hit, file: Path) -> bool:
    """Whether the note names this file, and at most one more, such as its test."""
    most_paths = 1 if _BUSY_FILE.fullmatch(file.name) else 2
    return hit.trigger.rpartition("/")[2] == file.name and len(hit.note.paths) <= most_paths


def _guard(place: Place, found: list[_Match]) -> str:
    """The reason to stop the call, if it fits a guard that has not spoken in this context."""
    hits = [hit for match in found if match.may_stop for hit in match.hits]
    due = [hit for hit in hits if hit.note.guard and hit.note.id not in place.window.guarded]
    guards = list(filter(place.holds, triggered.memories_of(due)))
    if not guards:
        return ""
    reason = place.frame(_GUARD_HEADING)
    reason.add_text(_GUARD_ENDING)
    for memory in guards:
        reason.add_whole_or_title(memory)
    place.log(Trigger.GUARD, ", ".join(match.cause for match in found), reason.context())
    place.report(memory.id for memory in guards)
    place.name("stopped once", [memory.title for memory in guards])
    return reason.context().text


def _give_for_call(place: Place, found: list[_Match]) -> None:
    for match in found:
        if match.hits:
            _give(place, match.trigger, match.cause, match.hits)


def _give_for_output(place: Place, command: str, output: str, *, failed: bool) -> None:
    hits = _ours(place, triggered.by_error(output))
    if hits:
        _give(place, Trigger.ERROR, f"{hits[0].trigger} (from: {command})" if command else hits[0].trigger, hits)
        if failed or not _only_views(command):
            _count_repeats(place, hits)
    elif failed and output:
        _give_likely_cure(place, output)


def _give(place: Place, trigger: Trigger, cause: str, hits: list[Hit]) -> None:
    hits = hits[:_MOST_LOOKED_AT]
    place.report(hit.note.id for hit in hits)
    seen = place.window.seen
    rows = {memory.id: memory for memory in triggered.memories_of(hit for hit in hits if hit.note.id not in seen)}
    taken: Counter[str] = Counter()
    chosen = {}
    for hit in hits:
        memory = rows.get(hit.note.id)
        if hit.note.id in seen:
            taken[hit.trigger] += 1
        elif memory and taken[hit.trigger] < _MOST_FOR_A_TRIGGER and place.needs(memory):
            taken[hit.trigger] += 1
            chosen[memory.id] = memory
    place.give_notes(trigger, cause, list(chosen.values())[:_MOST_AT_ONCE])


def _give_likely_cure(place: Place, error: str) -> None:
    """Only notes that have yet to be given triggers are matched by likeness, which most test output has to many."""
    alike = [each.memory for each in place.rank(error) if each.passes and each.confidence >= _LIKENESS_BAR]
    cures = [memory for memory in alike if memory.needs_triggers and memory.kind in _MAY_CURE][:1]
    place.report(memory.id for memory in cures)
    place.give_notes(Trigger.ERROR, error, list(filter(place.lacks, cures)))


def _record(place: Place, hits: list[Hit]) -> None:
    if hits:
        place.record({hit.note.id: 1 for hit in hits[:_MOST_LOOKED_AT]})


def _count_repeats(place: Place, hits: list[Hit]) -> None:
    _record(place, hits)
    if place.window.logged and place.window.session:
        for memory in filter(place.holds, triggered.memories_of(hits[:_MOST_AT_ONCE])):
            deferred.submit(partial(repeats.count, memory, place.window.session, RepeatCause.ERROR_AGAIN))


def _only_views(line: str) -> bool:
    commands = shell.split(line)
    return bool(commands) and all(words[0] in _VIEWERS or words[:2] in _GIT_VIEWERS for words in commands)
