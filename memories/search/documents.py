"""What the index sees of a note."""

import hashlib

from memories.models import Memory
from memories.notefile.note import Note

MAX_EMBEDDED_CHARS = 1500
MAX_EMBEDDED_CUES = 8


def passages(note: Note | Memory) -> list[str]:
    """Return the texts that a note's vector is made from: its own, then its cues."""
    own = note.content if note.content.startswith(note.title.rstrip("…")) else f"{note.title}. {note.content}"
    return [own[:MAX_EMBEDDED_CHARS], *note.cues[:MAX_EMBEDDED_CUES]]


def text_hash(note: Note) -> str:
    return hashlib.sha256("\n".join(passages(note)).encode()).hexdigest()[:24]
