"""Checking what the model claims against the dialogue: a lesson's quote, and its triggers and paths.

A trigger that is invented, or that always fires, is worse than none.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from memories.checks import triggers
from memories.models import Memory
from memories.safety.injection import injection_reason
from memories.safety.redaction import MASK, clean
from memories.search.terms import keywords_in, share_within, terms
from memories.system.path_entries import covers
from mining.lessons.chunks import Piece
from mining.lessons.decision import Speaker
from mining.models import Message, Role, Session, TurnKind
from mining.sessions.ingest import CITATION
from mining.sessions.messages import names_of

_IGNORED = re.compile(r"""[\s"'`“”‘’„«»「」『』*]+""")
_SHORTEST_QUOTE = 4  # characters; "ok" is in every conversation
_LABEL = re.compile(rf"{CITATION.pattern}|\d{{4}}-\d\d-\d\d")
_DENIALS = {*terms("not no never isn't don't doesn't aren't can't cannot"), "不", "没", "别"}
_CHANGES = {*terms("now longer anymore instead rather outdated wrong actually moved switched"), "改", "再", "过时"}

_RECENT_SESSIONS = 20  # the latest ones that are looked at
_FEWEST_SESSIONS = 5  # fewer may all be one piece of work
_COMMON_SHARE = 0.8


def find(quote: str, piece: Piece) -> Message | None:
    """Return the turn that holds the quote; of several, the one that it most likely came from."""
    nearby = [*piece.earlier, *piece.messages]
    return _likeliest_source(quote, nearby) or _likeliest_source(quote, piece.messages[0].session.messages.iterator())


def locate(quote: str, messages: Iterable[Message]) -> Message | None:
    """Return the first of these turns that holds the quote."""
    return next(_turns_holding(quote, messages), None)


def holds(text: str, quote: str) -> bool:
    """Return whether the text has the quote, whatever its case, spacing and quotation marks."""
    return _plain_quote(quote) in _plain(text)


def speaker_of(quote: str, source: Message) -> Speaker:
    """Return who said the quote. What a user's turn refers to, such as a refused call, is the agent's."""
    if source.role == Role.TOOL:
        return Speaker.OUTPUT
    if source.role == Role.USER and _is_from_text(quote, source):
        return Speaker.USER
    return Speaker.ASSISTANT


def is_from_output(content: str, piece: Piece) -> bool:
    """Return whether most of a lesson's words stand only in commands' output, whatever it quotes."""
    turns = [*piece.earlier, *piece.messages]
    printed = set(terms("\n".join(each.text for each in turns if each.kind == TurnKind.FAILURE)))
    if not printed:
        return False
    said = terms("\n".join(each.about if each.kind == TurnKind.FAILURE else each.in_full for each in turns))
    return share_within(keywords_in(content), printed.difference(said)) >= 0.6


def is_echo(quote: str, source: Message, session: Session) -> bool:
    """Return whether the agent was only repeating what memem had told it, and not correcting it."""
    if speaker_of(quote, source) != Speaker.ASSISTANT:
        return False
    said = terms(_LABEL.sub("", quote))
    cited = [set(terms(f"{each.title} {each.content}")) for each in Memory.objects.named(CITATION.findall(quote))]
    recalled = [set(each.split()) for each in session.recalled]
    similar = [told for told in recalled if share_within(said, told) >= 0.6]
    return any(not _corrects(set(said), told) for told in [*cited, *similar])


def _likeliest_source(quote: str, messages: Iterable[Message]) -> Message | None:
    """Prefer the user's turn, then output (which the agent may only be repeating), then the latest."""

    def rank(message: Message) -> tuple[bool, bool, bool, int]:
        by_user = speaker_of(quote, message) == Speaker.USER
        printed = message.kind == TurnKind.FAILURE and _is_from_text(quote, message)
        return by_user, printed, message.role != Role.TOOL, message.pk

    return max(_turns_holding(quote, messages), key=rank, default=None)


def _turns_holding(quote: str, messages: Iterable[Message]) -> Iterator[Message]:
    wanted = _plain_quote(quote)
    if len(wanted) >= _SHORTEST_QUOTE:
        yield from (each for each in messages if wanted in _plain(each.about + each.text))


def _is_from_text(quote: str, message: Message) -> bool:
    """Return whether the quote is from the turn's own text, and not only from what the turn refers to.

    A short answer can be quoted only together with its question.
    """
    wanted, text = _plain_quote(quote), _plain(message.text).strip(".…。")
    return wanted in _plain(message.text) or (bool(text) and wanted.endswith(text))


def _plain_quote(quote: str) -> str:
    return _plain(clean(quote)).strip(".…。")


def _corrects(said: set[str], told: set[str]) -> bool:
    """Return whether the agent's terms have a number, a denial or a word of change that the memory's lack."""
    new = said - told
    adds_denial = bool(said & _DENIALS) and not told & _DENIALS
    return any(map(str.isdecimal, new)) or bool(new & _CHANGES) or adds_denial


def _plain(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold())


def tidy_labels(items: list[str]) -> list[str]:
    """Return at most twelve distinct labels, each a short single line."""
    return list(dict.fromkeys(" ".join(item.split())[:200] for item in items if item.strip()))[:12]


def specific_commands(commands: list[str]) -> list[str]:
    return [each for each in usable_triggers(commands) if triggers.is_specific_command(each)]


def commands_in(commands: list[str], messages: Sequence[Message]) -> list[str]:
    """Return the commands that were run, refused or named in these turns."""
    return [each for each in specific_commands(commands) if any(_has_command(turn, each) for turn in messages)]


def commands_about(commands: list[str], texts: Sequence[str]) -> list[str]:
    """Return the commands that share a word with a note: a rule on commits is about `git commit`."""
    said = set(terms("\n".join(texts)))
    return [each for each in specific_commands(commands) if said.intersection(keywords_in(each))]


def errors_in(errors: list[str], texts: Sequence[str]) -> list[str]:
    """Return the errors that are specific enough to be triggers, and that these texts show."""
    specific = [each for each in usable_triggers(errors) if triggers.is_specific_error(each)]
    return [each for each in specific if any(triggers.shows(text, each) for text in texts)]


def without_common_files(paths: list[str], project: str) -> list[str]:
    """Drop the paths that nearly every session touches, since a note on one would come in nearly every session."""
    if not paths:
        return []
    sessions = _files_by_session(project)
    if len(sessions) < _FEWEST_SESSIONS:
        return paths
    kept = []
    for path in paths:
        touching = sum(any(covers(path, file) for file in files) for files in sessions)
        if touching < len(sessions) * _COMMON_SHARE:
            kept.append(path)
    return kept


def whole_path(path: str, files: list[str]) -> str:
    """Return the file that a shortened path means. The model may give "email.js:42" for "src/jobs/email.js"."""
    path = re.sub(r"(?::\d+(?:-\d+)?)+$", "", path)
    fitting = [file for file in files if f"/{file}".endswith(f"/{path}")]
    return fitting[0] if len(fitting) == 1 else path


def usable_triggers(items: list[str]) -> list[str]:
    """Drop triggers that are injections, or that hold a secret: once it is masked, they can never match."""
    return [each for each in tidy_labels(items) if MASK not in clean(each) and not injection_reason(each)]


def _has_command(message: Message, command: str) -> bool:
    lines = [message.about, message.text] if message.kind == TurnKind.CURE else [message.about]
    if any(triggers.runs(line, command) for line in [*lines, *message.ran]):
        return True
    named = rf"(?<![\w-]){re.escape(command)}(?![\w-])"
    return bool(re.search(named, triggers.plain(message.in_full), re.ASCII))


def _files_by_session(project: str) -> list[set[str]]:
    """Return the files of each of the project's latest sessions that touched any."""
    latest = Session.objects.filter(project__in=names_of(project)).order_by("-modified")[:_RECENT_SESSIONS]
    found: dict[str, set[str]] = {}
    for session, files in Message.objects.filter(session__in=latest).values_list("session", "files"):
        if files:
            found.setdefault(session, set()).update(files)
    return list(found.values())
