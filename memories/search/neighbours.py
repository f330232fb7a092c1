"""The memories nearest to a note. Similarity only finds them; the model or the user judges them."""

from memories.models import Memory
from memories.note import Note
from memories.search import matches
from memories.search.query import understand


def neighbours(note: Note, *, project: str = "", limit: int = 5, by_meaning: bool = True) -> list[Memory]:
    """From this project, or else the note's, and `general`, held and deprecated ones included, nearest first."""
    query = understand(" ".join(f"{note.title}. {note.content}".split())[:500])
    found = matches.find(query, project or note.project, retired=True, by_meaning=by_meaning).matches
    near = [each for each in found if each.coverage >= 0.15 or each.phrase >= 0.5 or (each.cosine or 0) >= 0.5]
    near.sort(key=lambda each: each.coverage + max(each.cosine or 0, each.coverage), reverse=True)
    rows = Memory.objects.in_bulk([each.key for each in near[: limit + 1]])
    return [row for each in near if (row := rows.get(each.key)) and row.id != note.id][:limit]
