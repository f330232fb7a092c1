"""The memories nearest to a note. Similarity only finds them; the model or the user judges them."""

from memories.models import Memory
from memories.notefile.note import GENERAL, Note, folded
from memories.search import matches
from memories.search.matches import Match
from memories.search.query import understand


def neighbours(note: Note, *, project: str = "", limit: int = 5, by_meaning: bool = True) -> list[Memory]:
    """Return the nearest memories of this project, or else the note's, and of `general`, nearest first.

    Held and deprecated ones are included. A chain of versions counts as one: its last version is given, and then an
    earlier one if that is nearer.
    """
    project = project or note.project
    query = understand(" ".join(f"{note.title}. {note.content}".split())[:500])
    found = matches.find(query, project, retired=True, by_meaning=by_meaning).matches
    # Of equally near versions the last comes first.
    near = sorted(filter(_is_near, found), key=lambda each: (-_nearness(each), each.is_replaced))
    rows = Memory.objects.in_bulk([key for each in near for key in (each.key, each.counts_for)])
    in_scope = (folded(project), GENERAL)
    by_chain: dict[int, list[Memory]] = {}
    for match in near:
        versions = [rows[key] for key in dict.fromkeys([match.counts_for, match.key]) if key in rows]
        if others := [row for row in versions if row.id != note.id and folded(row.project_id) in in_scope]:
            by_chain.setdefault(match.counts_for, others)
    return [row for versions in list(by_chain.values())[:limit] for row in versions]


def _is_near(match: Match) -> bool:
    return match.coverage >= 0.15 or match.phrase >= 0.5 or (match.cosine or 0) >= 0.5


def _nearness(match: Match) -> float:
    return match.coverage + max(match.cosine or 0, match.coverage)
