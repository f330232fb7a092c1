"""Keeps a minor lesson from coming with a file that is opened for many other reasons."""

from memories.models import Memory
from memories.notes.note import RULE_KINDS, SourceType
from memories.search.terms import keywords_in, share_within, terms
from memories.system.path_entries import matches
from mining.models import Session
from recall.events.hook_context import HookContext

_IMPORTANT = 4
_MOST_PATHS = 2  # a file and its test
_MOST_NOTES = 2  # that a quiet file has
_RECENT_SESSIONS = 20
_MOST_SESSIONS = 2  # of those, that have edited a quiet file
_SHARE_WRITTEN = 0.5  # of the title's keywords


def is_noise(hook: HookContext, memory: Memory, entry: str, notes_on_file: int, added: str) -> bool:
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
