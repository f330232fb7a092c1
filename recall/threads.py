"""Follows a conversation from one turn to where its subject ended, past the ideas that the user turned down."""

import re
from dataclasses import dataclass, field

from memories.search.query import Query
from memories.search.terms import keywords_in, share_within
from mining.models import Message, Role, TurnKind

_MOST_TURNS = 150
_OPENING_CHARS = 200  # of a prompt, where it says what the user thinks of the last reply
_READ_CHARS = 600  # of a turn; a long one touches on every subject
_FULL_REPLY_CHARS = 200  # a shorter one, such as "Glad to hear it", leans on the reply before
_ON_SUBJECT = 0.5

_OBJECTS = re.compile(
    r"(?i)^\W*(?:no|nope|nah|but|wait|hmm+|actually)\b|\b(?:still|instead|rather|wrong|revert|undo|broke|breaks|worse"
    r"|no luck|same (?:error|problem|issue|result)|(?:what|how) about|we (?:can|do)(?:n['’]?t|['’]t|not))\b"
    r"|(?:n['’]?t|not) (?:it|work|help|fix|change|want)"
    r"|^不|不行|不对|不是|不要|不能|没用|没有用|还是|仍然|依然|改用|换成"
)
_CONFIRMS = re.compile(
    r"(?i)\b(?:that|it|this) (?:works|worked|fixed|did it|was it|solved)|\bgo with\b|\bworks now\b"
    r"|好了|可以了|解决了|就这样|就用"
)


@dataclass
class Exchange:
    """What the user said, and the turns up to the next prompt."""

    prompt: Message | None = None
    turns: list[Message] = field(default_factory=list)

    @property
    def outcome(self) -> Message | None:
        """The agent's last word. What it said on the way there is mostly guesses."""
        said = (each for each in reversed(self.turns) if each.role == Role.ASSISTANT and each.kind != TurnKind.REPORT)
        return next(said, None)

    @property
    def ends(self) -> list[Message]:
        return [each for each in (self.prompt, self.outcome) if each]

    @property
    def text(self) -> str:
        return "\n".join(each.in_full[:_READ_CHARS] for each in self.ends)

    @property
    def opening(self) -> str:
        return self.prompt.text[:_OPENING_CHARS] if self.prompt else ""

    @property
    def objects(self) -> bool:
        """Whether the user turns down the reply before."""
        return bool(self.prompt and self.prompt.kind == TurnKind.REFUSAL) or bool(_OBJECTS.search(self.opening))


def thread_of(hit: Message, query: Query) -> list[Exchange]:
    """Return the exchange that the hit is in, and those after it that keep to its subject."""
    first, *later = _exchanges_from(hit)
    thread, strayed = [first], False
    for exchange in later:
        is_reaction = not strayed and _reacts_to(first, exchange)
        if is_reaction or share_within(query.terms, query.found_in(exchange.text)) >= _ON_SUBJECT:
            thread.append(exchange)
            strayed = False
        elif strayed:
            break
        else:
            strayed = bool(keywords_in(exchange.opening))  # "go ahead" changes no subject
    return thread


def gist_of(thread: list[Exchange]) -> list[Message]:
    """Return the turns that tell a thread in short: how it began, and how it ended."""
    last = thread[-1]
    stands_alone = last.objects or (last.outcome and len(last.outcome.text) >= _FULL_REPLY_CHARS)
    ending = [last] if stands_alone else thread[-2:]
    turns = [thread[0].prompt, *(turn for exchange in ending for turn in exchange.ends)]
    return list(dict.fromkeys(filter(None, turns)))


def _reacts_to(first: Exchange, exchange: Exchange) -> bool:
    """Return whether the user answers the last reply, or speaks in the words of the thread's first exchange."""
    if exchange.objects or _CONFIRMS.search(exchange.opening):
        return True
    words = keywords_in(exchange.opening)
    return len(words) > 1 and share_within(words, set(keywords_in(first.text))) >= _ON_SUBJECT


def _exchanges_from(hit: Message) -> list[Exchange]:
    turns = hit.session.dialogue().filter(project=hit.project_id)  # a session may visit other projects
    prompt = turns.filter(role=Role.USER, position__lte=hit.position).last()
    exchanges = [Exchange(hit if hit.role == Role.USER else prompt)]
    following = list(turns.filter(position__gte=hit.position)[:_MOST_TURNS])
    for turn in following[following.index(hit) if hit in following else 0 :]:
        if turn.role != Role.USER:
            exchanges[-1].turns.append(turn)
        elif turn != hit:
            exchanges.append(Exchange(turn))
    return exchanges
