"""What the indexes see of a note, and making them again when an upgrade changes how text is read."""

import hashlib

import Stemmer
from django.db import transaction

from memories.models import Embedding, Memory
from memories.notes.note import Note
from memories.search import keywords, languages
from memories.search.languages import Script
from memories.search.terms import script_share

MAX_EMBEDDED_CHARS = 1500
MAX_EMBEDDED_CUES = 8


def passages(note: Note | Memory) -> list[str]:
    """Return the texts that a note's vector is made from: its own, then its cues."""
    own = note.content if note.content.startswith(note.title.rstrip("…")) else f"{note.title}. {note.content}"
    return [own[:MAX_EMBEDDED_CHARS], *note.cues[:MAX_EMBEDDED_CUES]]


def text_hash(note: Note) -> str:
    return hashlib.sha256("\n".join(passages(note)).encode()).hexdigest()[:24]


# Raise the number when a text's terms change. The next start then makes every index again.
VERSION = (3, Stemmer.version())
_BATCH = 500


@transaction.atomic
def rebuild_index() -> None:
    keywords.recreate()
    keys = list(Memory.objects.values_list("key", flat=True))
    for start in range(0, len(keys), _BATCH):
        memories = list(Memory.objects.filter(key__in=keys[start : start + _BATCH]))
        keywords.put(memories)
        # A vector is made only of what the model can read. For English that has not changed, so those are kept.
        others = [each.text_hash for each in memories if not _is_english("\n".join(passages(each)))]
        Embedding.objects.filter(text_hash__in=others).delete()


def _is_english(text: str) -> bool:
    return not languages.guess(text).is_foreign and script_share(text, {Script.LATIN}) > 0.5
