"""Answers a tool call: with a guard before it, and with the notes on its command, its files and its error."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os.path import normpath
from pathlib import Path

from memories.checks import outcomes
from memories.checks.steps import Call
from memories.curation import usage
from memories.models import Memory, RepeatCause
from memories.notes.note import RULE_KINDS, Kind, SourceType
from memories.search.terms import keywords_in, share_within, terms
from memories.system import deferred, shell
from memories.system.path_entries import matches
from mining.models import Session
from recall import triggered
from recall.events import new_rules, starts, watching
from recall.events.hook_context import HookContext
from recall.events.protocol import HookAnswer
from recall.models import Trigger
from recall.triggered import Hit

_MOST_AT_ONCE = 3
_MOST_FOR_A_TRIGGER = 2  # or a busy file or command would bring two more each time, until the vault ran out
_MOST_LOOKED_AT = 50
_LIKENESS_BAR = 0.7
# Every kind of change touches these, so being edited says little about which note on them is meant.
_HUB_FILE = re.compile(
    r"""(?:readme|changelog)(?:(?:[._-].*)?\.(?:md|markdown|rst|txt|adoc))? | (?:claude|agents)(?:\.\w+)?\.md
      | .*\.lock | .*[.-]lock\.(?:json|ya?ml|hcl)
      | package\.json | pyproject\.toml | cargo\.toml | go\.mod""",
    re.IGNORECASE | re.VERBOSE,
)
_ORDINARY = 3  # importance; a lesser note waits for a surer sign that it is needed
_MAY_CURE = (Kind.FIX, Kind.ISSUE, "")
# A minor lesson does not come with a busy file, which is opened for many other reasons.
_IMPORTANT = 4
_MOST_PATHS = 2  # a file and its test
_MOST_NOTES = 2  # that a quiet file has
_RECENT_SESSIONS = 20
_MOST_SESSIONS = 2  # of those, that have edited a quiet file
_SHARE_WRITTEN = 0.5  # of the title's keywords


def before(hook: HookContext, call: Call) -> HookAnswer:
    refusal = watching.before(hook, call)
    if not refusal and hook.origin.agent.takes_context_before_tools:
        starts.make_up_for_start(hook)
        watching.remind(hook, call)
        _give_for_call(hook, call)
    return replace(hook.answer(), refusal=refusal)


def after(hook: HookContext, call: Call, output: str, *, failed: bool) -> HookAnswer:
    watching.after(hook, call, output, failed=failed)
    starts.make_up_for_start(hook)
    watching.remind(hook, call)
    if hits := _in_scope(hook, triggered.by_error(output)):
        cause = f"{hits[0].trigger} (from: {call.command})" if call.command else hits[0].trigger
        _give(hook, Trigger.ERROR, cause, hits, lambda memory, hit: True)
        # In the output of a line that only looks, an error's words have not happened.
        if failed or not all(words[0] == "memem" or outcomes.only_looks(words) for words in shell.split(call.command)):
            _count_repeats(hook, hits)
    elif failed and output:
        _give_likely_cure(hook, output)
    _give_for_call(hook, call)
    return hook.answer()


def _give_for_call(hook: HookContext, call: Call) -> None:
    if hits := _in_scope(hook, triggered.by_command(call.command)):
        _record(hook, hits)
        # A minor trap waits for its error.
        hits = [hit for hit in hits if hit.note.guard or hit.note.importance >= _ORDINARY or not hit.note.errors]
        _give(hook, Trigger.COMMAND, call.command, hits, lambda memory, hit: not watching.is_watched(memory))
    for name in (*call.edits, *call.reads):
        _give_for_file(hook, call, name)
    new_rules.give(hook, triggered.last_revision())


def _give_for_file(hook: HookContext, call: Call, name: str) -> None:
    file = Path(normpath(Path(hook.origin.cwd, name)))
    hits = _in_scope(hook, triggered.by_file(file, hook.scope.root))
    by_name = [hit for hit in hits if hit.trigger.rpartition("/")[2] == file.name]
    # A note is about the file if it names at most one more, such as its test.
    is_hub = _HUB_FILE.fullmatch(file.name)
    about = {hit.note.id for hit in by_name if len(hit.note.paths) <= (1 if is_hub else 2)}
    if name in call.reads:  # what answers an edit arrives only after it
        hook.window.read.add(str(file))
        hits = [hit for hit in by_name if hit.note.id in about and hit.note.importance >= _ORDINARY]
    elif is_hub:
        hits = [hit for hit in hits if hit.note.id in about or hit.note.guard]

    def suits(memory: Memory, hit: Hit) -> bool:
        is_noise = _is_noise(hook, memory, hit.trigger, len(by_name), call.added.get(name, ""))
        return not (is_noise or watching.is_watched(memory))

    _give(hook, Trigger.FILE, name, hits, suits)


def _in_scope(hook: HookContext, hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.note.project in hook.projects]


def _give(
    hook: HookContext, trigger: Trigger, cause: str, hits: list[Hit], suits: Callable[[Memory, Hit], bool]
) -> None:
    """Give the best few notes. Those that the context has already count towards their trigger's share."""
    hits = hits[:_MOST_LOOKED_AT]
    hook.mark_in_use(hit.note.id for hit in hits)
    seen = hook.window.seen
    rows = {memory.id: memory for memory in triggered.memories_of(hit for hit in hits if hit.note.id not in seen)}
    taken: Counter[str] = Counter()
    chosen = {}
    for hit in hits:
        memory = rows.get(hit.note.id)
        if hit.note.id in seen:
            taken[hit.trigger] += 1
        elif memory and taken[hit.trigger] < _MOST_FOR_A_TRIGGER and suits(memory, hit) and hook.is_needed(memory):
            taken[hit.trigger] += 1
            chosen[memory.id] = memory
    hook.deliver_notes(trigger, cause, list(chosen.values())[:_MOST_AT_ONCE])


def _give_likely_cure(hook: HookContext, error: str) -> None:
    """Give a fix that resembles the error, if it has no triggers yet. Test output resembles too many others."""
    alike = [each.memory for each in hook.rank(error) if each.passes and each.confidence >= _LIKENESS_BAR]
    cures = [memory for memory in alike if memory.needs_triggers and memory.kind in _MAY_CURE][:1]
    hook.mark_in_use(memory.id for memory in cures)
    hook.deliver_notes(Trigger.ERROR, error, list(filter(hook.is_needed, cures)))


def _record(hook: HookContext, hits: list[Hit]) -> None:
    hook.record_matches({hit.note.id: 1 for hit in hits[:_MOST_LOOKED_AT]})


def _count_repeats(hook: HookContext, hits: list[Hit]) -> None:
    _record(hook, hits)
    if hook.window.logged and hook.window.session:
        for memory in filter(hook.applies, triggered.memories_of(hits[:_MOST_AT_ONCE])):
            deferred.submit(partial(usage.count_repeat, memory, hook.window.session, RepeatCause.ERROR_AGAIN))


def _is_noise(hook: HookContext, memory: Memory, entry: str, notes_on_file: int, added: str) -> bool:
    """Return whether only a busy file speaks for a minor note. `entry` is the one of its `paths` that matched.

    A mined note names the files that were in hand when it was learned, which need not be what it is about. So on a
    busy file it needs a second sign: a prompt of this session that fitted it, or its words in the `added` lines.
    """
    is_minor = memory.importance < _IMPORTANT and memory.kind not in RULE_KINDS and not memory.guard
    if not is_minor or memory.source_type != SourceType.MINED or memory.by_human:
        return False
    if memory.id in hook.window.fitted:
        return False
    if share_within(keywords_in(memory.title), set(terms(added[:20_000]))) >= _SHARE_WRITTEN:
        return False
    return len(memory.paths) > _MOST_PATHS or notes_on_file > _MOST_NOTES or _is_often_edited(hook, entry)


def _is_often_edited(hook: HookContext, entry: str) -> bool:
    others = Session.objects.filter(project=hook.scope.project).exclude(id=hook.window.session).exclude(edited=[])
    edits = others.order_by("-modified").values_list("edited", flat=True)[:_RECENT_SESSIONS]
    return sum(any(matches(entry, file) for file in files) for files in edits) > _MOST_SESSIONS
