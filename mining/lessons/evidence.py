"""Finding a quote in the dialogue, and telling new evidence from an echo."""

import re
import unicodedata
from collections.abc import Iterable

from memories.models import Memory
from memories.safety.redaction import clean
from memories.search.commonness import share_within
from memories.search.terms import terms
from mining.conversations.ingest import CITATION
from mining.lessons.chunks import Piece
from mining.models import Message, Role, Session

_IGNORED = re.compile(r"""[\s"'`“”‘’„«»「」『』*]+""")
_SHORTEST = 4  # characters; "ok" is in every conversation
_LABEL = re.compile(rf"{CITATION.pattern}|\d{{4}}-\d\d-\d\d")
_DENIALS = {*terms("not no never isn't don't doesn't aren't can't cannot"), "不", "没", "别"}
_CHANGES = {*terms("now longer anymore instead rather outdated wrong actually moved switched"), "改", "再", "过时"}


def find(quote: str, piece: Piece) -> Message | None:
    """The turn that holds the quote: the user's before Claude's, and the latest of those."""
    nearby = sorted([*piece.earlier, *piece.messages], key=lambda each: (each.role != Role.USER, -each.pk))
    return locate(quote, nearby) or locate(quote, piece.messages[0].session.messages.iterator())


def locate(quote: str, messages: Iterable[Message]) -> Message | None:
    wanted = _plain(clean(quote)).strip(".…。")
    return next((each for each in messages if wanted in _plain(each.text)), None) if len(wanted) >= _SHORTEST else None


def is_echo(quote: str, source: Message, session: Session) -> bool:
    """Whether Claude was only repeating what memem had told it, and not correcting it."""
    if source.role == Role.USER:
        return False
    said = terms(_LABEL.sub("", quote))
    cited = [set(terms(f"{each.title} {each.content}")) for each in Memory.objects.named(CITATION.findall(quote))]
    similar = [told for each in session.recalled if share_within(said, told := set(each.split())) >= 0.6]
    return any(not _departs(set(said), told) for told in [*cited, *similar])


def _departs(said: set[str], told: set[str]) -> bool:
    """It has a number, a denial or a word of change that the memory lacks."""
    new = said - told
    return any(map(str.isdecimal, new)) or bool(new & _CHANGES) or bool(said & _DENIALS and not told & _DENIALS)


def _plain(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold())
