"""Finding a quote in the dialogue, and telling new evidence from an echo."""

import re
import unicodedata
from collections.abc import Iterable

from memories.models import Memory
from memories.redaction import clean
from memories.search.commonness import share_within, telling
from mining.models import Message, Role, Session
from mining.pieces import Piece
from mining.reading import CITATION

_IGNORED = re.compile(r"""[\s"'`“”‘’„«»「」『』*]+""")
_SHORTEST = 4  # characters; "ok" is in every conversation


def find(quote: str, piece: Piece) -> Message | None:
    """The turn that holds the quote: the user's before Claude's, and the latest of those."""
    nearby = sorted([*piece.earlier, *piece.messages], key=lambda each: (each.role != Role.USER, -each.pk))
    return locate(quote, nearby) or locate(quote, piece.messages[0].session.messages.iterator())


def locate(quote: str, messages: Iterable[Message]) -> Message | None:
    wanted = _plain(clean(quote)).strip(".…。")
    return next((each for each in messages if wanted in _plain(each.text)), None) if len(wanted) >= _SHORTEST else None


def is_echo(quote: str, source: Message, session: Session) -> bool:
    """Whether Claude was only repeating what memem had told it."""
    if source.role == Role.USER:
        return False
    if Memory.objects.named(CITATION.findall(quote)).exists():
        return True
    said = telling(quote)
    return any(share_within(said, set(statement.split())) >= 0.6 for statement in session.recalled)


def _plain(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold().replace("\\u0040", "@"))
