"""Finding a quote in the dialogue, and telling new evidence from an echo."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from memories.models import Memory
from memories.safety.redaction import clean
from memories.search.commonness import share_within, telling
from memories.search.terms import terms
from mining.conversations.ingest import CITATION
from mining.lessons.chunks import Piece
from mining.lessons.decision import Speaker
from mining.models import Message, Role, Session, TurnKind

_IGNORED = re.compile(r"""[\s"'`“”‘’„«»「」『』*]+""")
_SHORTEST = 4  # characters; "ok" is in every conversation
_LABEL = re.compile(rf"{CITATION.pattern}|\d{{4}}-\d\d-\d\d")
_DENIALS = {*terms("not no never isn't don't doesn't aren't can't cannot"), "不", "没", "别"}
_CHANGES = {*terms("now longer anymore instead rather outdated wrong actually moved switched"), "改", "再", "过时"}


def find(quote: str, piece: Piece) -> Message | None:
    """The turn that holds the quote, and of several the one that it most likely came from."""
    nearby = [*piece.earlier, *piece.messages]
    return _origin(quote, nearby) or _origin(quote, piece.messages[0].session.messages.iterator())


def locate(quote: str, messages: Iterable[Message]) -> Message | None:
    """The first of these turns that holds the quote."""
    return next(_holding(quote, messages), None)


def speaker_of(quote: str, source: Message) -> Speaker:
    """What a user's turn refers to, such as a refused call or a question, is the agent's."""
    if source.role == Role.TOOL:
        return Speaker.OUTPUT
    if source.role == Role.USER and _is_from_text(quote, source):
        return Speaker.USER
    return Speaker.ASSISTANT


def is_from_output(content: str, piece: Piece) -> bool:
    """Whether most of a lesson's words stand only in commands' output, whatever it quotes."""
    turns = [*piece.earlier, *piece.messages]
    printed = set(terms("\n".join(each.text for each in turns if each.kind == TurnKind.FAILURE)))
    if not printed:
        return False
    said = terms("\n".join(each.about if each.kind == TurnKind.FAILURE else each.in_full for each in turns))
    return share_within(telling(content), printed.difference(said)) >= 0.6


def is_echo(quote: str, source: Message, session: Session) -> bool:
    """Whether the agent was only repeating what memem had told it, and not correcting it."""
    if speaker_of(quote, source) != Speaker.ASSISTANT:
        return False
    said = terms(_LABEL.sub("", quote))
    cited = [set(terms(f"{each.title} {each.content}")) for each in Memory.objects.named(CITATION.findall(quote))]
    similar = [told for each in session.recalled if share_within(said, told := set(each.split())) >= 0.6]
    return any(not _departs(set(said), told) for told in [*cited, *similar])


def _origin(quote: str, messages: Iterable[Message]) -> Message | None:
    """The user's word comes first, and then output, since the agent may only be repeating that. The latest wins."""

    def rank(message: Message) -> tuple[bool, bool, bool, int]:
        by_user = speaker_of(quote, message) == Speaker.USER
        printed = message.kind == TurnKind.FAILURE and _is_from_text(quote, message)
        return by_user, printed, message.role != Role.TOOL, message.pk

    return max(_holding(quote, messages), key=rank, default=None)


def _holding(quote: str, messages: Iterable[Message]) -> Iterator[Message]:
    wanted = _wanted(quote)
    if len(wanted) >= _SHORTEST:
        yield from (each for each in messages if wanted in _plain(each.about + each.text))


def _is_from_text(quote: str, message: Message) -> bool:
    """And not only from what the turn refers to. A short answer can be quoted only together with its question."""
    wanted, text = _wanted(quote), _plain(message.text).strip(".…。")
    return wanted in _plain(message.text) or (bool(text) and wanted.endswith(text))


def _wanted(quote: str) -> str:
    return _plain(clean(quote)).strip(".…。")


def _departs(said: set[str], told: set[str]) -> bool:
    """It has a number, a denial or a word of change that the memory lacks."""
    new = said - told
    return any(map(str.isdecimal, new)) or bool(new & _CHANGES) or bool(said & _DENIALS and not told & _DENIALS)


def _plain(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold())
