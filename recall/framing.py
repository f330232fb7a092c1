"""Formats memories for the model: whole, dated, and inside a frame that no note can close."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from django.utils.text import Truncator

from memories import queries
from memories.curation import review
from memories.models import Memory
from memories.notes.note import Kind

BRIEFING = "memem context briefing"
RECALLED = "memem recall"
MAX_CHARS = 8_900  # Claude Code shows only a preview of anything over 10,000

_PREFACE = "Rules are the user's standing instructions. Facts may be stale."
INSTRUCTING = (Kind.PREFERENCE, Kind.CONVENTION, Kind.PROCEDURE)
_LONGEST_TITLE = 200
_TAG = re.compile(r"<(?=\s*/?\s*(?:memem|system))", re.IGNORECASE)


@dataclass(frozen=True)
class FramedText:
    """A text for the model, with the ids of the notes that are in it."""

    text: str = ""
    ids: list[str] = field(default_factory=list)  # the notes that it gives whole
    listed: list[str] = field(default_factory=list)  # those that it gives by title
    withdrawn: list[str] = field(default_factory=list)  # those that it takes back
    quoted: int = 0  # characters that were given, and that `text` only names


def size(text: str) -> int:
    """Return the length as Claude Code counts it, where an emoji is two."""
    return len(text.encode("utf-16-le", "replace")) // 2


class Frame:
    """A frame that is being filled. What does not fit is left out, never cut."""

    def __init__(
        self,
        heading: str,
        room: int = MAX_CHARS,
        measure: Callable[[str], int] = size,
        *,
        preface: bool = True,
        project: str = "",
    ) -> None:
        self.project = project  # the one that the notes are given in
        self.opening = f"{heading}. {_PREFACE}" if preface else heading
        self.measure = measure
        self.room = room - measure(_framed(self.opening, []))
        self.entries: list[str] = []
        self.ids: list[str] = []
        self.listed: list[str] = []

    def add_text(self, text: str) -> bool:
        if not self._take_room(f"\n\n{text}"):
            return False
        self.entries.append(text)
        return True

    def add_line(self, line: str) -> bool:
        """Add a line to the last entry, and return whether it fitted."""
        if not self.entries:
            return self.add_text(line)
        if not self._take_room(f"\n{line}"):
            return False
        self.entries[-1] += f"\n{line}"
        return True

    def add_whole(self, memory: Memory, lead: str = "") -> bool:
        if fits := self.add_text(lead + entry(memory, self.project)):
            self.ids.append(memory.id)
        return fits

    def add_titles(self, memories: Iterable[Memory]) -> int:
        """List the titles until one does not fit, and return how many did."""
        count = 0
        for memory in memories:
            add = self.add_line if count else self.add_text
            if not add(title_line(memory, self.project)):
                break
            self.listed.append(memory.id)
            count += 1
        return count

    def add_whole_or_title(self, memory: Memory, lead: str = "") -> bool:
        """Add the note, or only its title if it is too long, and return whether either fitted."""
        if self.add_whole(memory, lead):
            return True
        line = title_line(memory, self.project)
        if fits := self.add_text(f"{lead}{line} (too long to give here; memory_get fetches it)"):
            self.listed.append(memory.id)
        return fits

    def shrink_to(self, limit: int) -> None:
        """Take nothing more that would make the whole longer than this."""
        self.room = min(self.room, limit - self.measure(_framed(self.opening, self.entries)))

    def render(self) -> FramedText:
        return FramedText(_framed(self.opening, self.entries), self.ids, self.listed) if self.entries else FramedText()

    def _take_room(self, text: str) -> bool:
        needed = self.measure(_inert(text))
        if needed > self.room:
            return False
        self.room -= needed
        return True


def aside(line: str) -> str:
    """Return one line in a frame of its own."""
    return f"<memem>{_inert(line)}</memem>"


def entry(memory: Memory, project: str = "") -> str:
    text = memory.content if _starts_with_title(memory) else f"{memory.title}\n{memory.content}"
    return "\n".join(filter(None, [f"{label(memory)} {text}", warning(memory, project)]))


def title_line(memory: Memory, project: str = "") -> str:
    """Return the note's line in a list of titles."""
    title = memory.title
    # A title that was cut from the text states only half a rule.
    if title.endswith("…") and _starts_with_title(memory):
        title = memory.content.partition("\n")[0]
    marks = [queries.branch_warning(memory), review.dispute_warning(memory, project, briefly=True)]
    if memory.sessions:
        marks.append(f"({memory.sessions} sessions)")
    if memory.missing_paths:
        marks.append("(Possibly outdated.)")
    return " ".join(filter(None, [memory.short_id, shortened(title, _LONGEST_TITLE), *marks]))


def shortened(text: str, chars: int) -> str:
    """Return the text on one line, cut to so many characters."""
    return Truncator(" ".join(text.split())).chars(chars)


def label(memory: Memory) -> str:
    """Return the note's id and date. What reads as a rule says so if the user does not stand behind it."""
    is_unconfirmed = memory.kind in INSTRUCTING and not memory.by_human and memory.said_by not in ("", "user")
    mark = ", not from the user" if is_unconfirmed else ""
    return f"[{memory.short_id}, {memory.updated if memory.dated else 'undated'}{mark}]"


def warning(memory: Memory, project: str = "") -> str:
    warnings = []
    if memory.only_on_branch:
        warnings.append(queries.branch_warning(memory))
    if memory.missing_paths:
        warnings.append(f"(Possibly outdated: {', '.join(memory.missing_paths[:3])} is no longer in the repository.)")
    if dispute := review.dispute_warning(memory, project):
        warnings.append(dispute)
    return " ".join(warnings)


def _framed(opening: str, entries: Sequence[str]) -> str:
    return "\n\n".join([f"<memem>\n{opening}", *map(_inert, entries)]) + "\n</memem>"


def _starts_with_title(memory: Memory) -> bool:
    return " ".join(memory.content.split()).startswith(memory.title.rstrip("…"))


def _inert(text: str) -> str:
    """Escape the tags with which a text could close the frame, or pose as the system."""
    return _TAG.sub("&lt;", text)
