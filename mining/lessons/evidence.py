"""Checking what the model claims against the dialogue: a lesson's quote, and its triggers, paths and conditions.

A trigger that is invented, or that always fires, is worse than none.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, model_validator

from memories.checks import triggers
from memories.models import Memory
from memories.notes.note import Note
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


# The fields of this class are sent to the model, in the schema of each reply that has it.
class RuleKeys(BaseModel):
    paths: list[str] = []
    commands: list[str] = []
    must_run: list[str] = []
    must_have: list[str] = []
    must_not_have: list[str] = []
    must_change: list[str] = []
    on_branches: list[str] = []
    unless: list[str] = []
    at_finish: bool = False

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        """Drop nulls, which models write for a list that they have nothing for."""
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value is not None}


def find(quote: str, piece: Piece) -> Message | None:
    """Return the turn that holds the quote, in the piece or else in its session."""
    return locate(quote, [*piece.earlier, *piece.messages]) or locate(quote, piece.session.messages.iterator())


def locate(quote: str, turns: Iterable[Message]) -> Message | None:
    """Return the turn that holds the quote: the user's, else output (which the agent may repeat), else the latest."""
    wanted = _plain_quote(quote)
    if len(wanted) < _SHORTEST_QUOTE:
        return None

    def rank(turn: Message) -> tuple[bool, bool, bool, int]:
        printed = turn.kind == TurnKind.FAILURE and holds(turn.text, quote)
        return speaker_of(quote, turn) == Speaker.USER, printed, turn.role != Role.TOOL, turn.pk

    return max((turn for turn in turns if wanted in _plain(turn.about + turn.text)), key=rank, default=None)


def holds(text: str, quote: str) -> bool:
    """Return whether the text has the quote, whatever its case, spacing and quotation marks."""
    return _plain_quote(quote) in _plain(text)


def speaker_of(quote: str, source: Message) -> Speaker:
    """Return who said the quote. What a user's turn refers to, such as a refused call, is the agent's."""
    if source.role == Role.TOOL:
        return Speaker.OUTPUT
    # A short answer can be quoted only together with its question.
    answer = _plain(source.text).strip(".…。")
    is_own = holds(source.text, quote) or (answer and _plain_quote(quote).endswith(answer))
    return Speaker.USER if source.role == Role.USER and is_own else Speaker.ASSISTANT


def is_from_output(content: str, piece: Piece) -> bool:
    """Return whether most of a lesson's words stand only in commands' output, whatever it quotes."""
    printed, said = "", ""
    for turn in [*piece.earlier, *piece.messages]:
        if turn.kind == TurnKind.FAILURE:
            printed += f"{turn.text}\n"
            said += f"{turn.about}\n"
        else:
            said += f"{turn.in_full}\n"
    return share_within(keywords_in(content), set(terms(printed)) - set(terms(said))) >= 0.6


def is_echo(quote: str, source: Message) -> bool:
    """Return whether the agent was only repeating what memem had told it, and not correcting it."""
    if speaker_of(quote, source) != Speaker.ASSISTANT:
        return False
    said = terms(_LABEL.sub("", quote))
    cited = [set(terms(f"{each.title} {each.content}")) for each in Memory.objects.named(CITATION.findall(quote))]
    recalled = [set(each.split()) for each in source.session.recalled]
    similar = [told for told in recalled if share_within(said, told) >= 0.6]
    return not all(_corrects(set(said), told) for told in [*cited, *similar])


def _corrects(said: set[str], told: set[str]) -> bool:
    """Return whether the agent's terms have a number, a word of change or a first denial that the memory's lack."""
    new = said - told
    telling = _CHANGES if told & _DENIALS else _CHANGES | _DENIALS
    return bool(new & telling) or any(map(str.isdecimal, new))


def _plain_quote(quote: str) -> str:
    return _plain(clean(quote)).strip(".…。")


def _plain(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold())


def tidy_labels(items: Iterable[str]) -> list[str]:
    """Return at most twelve distinct labels, each a short single line."""
    return list(dict.fromkeys(" ".join(item.split())[:200] for item in items if item.strip()))[:12]


def usable_triggers(items: list[str]) -> list[str]:
    """Drop triggers that are injections, or that hold a secret: once it is masked, they can never match."""
    return [each for each in tidy_labels(items) if MASK not in clean(each) and not injection_reason(each)]


def _specific_commands(commands: list[str]) -> list[str]:
    return list(filter(triggers.is_specific_command, usable_triggers(commands)))


def commands_in(commands: list[str], turns: Sequence[Message]) -> list[str]:
    """Return the commands that were run, refused or named in these turns."""
    return [each for each in _specific_commands(commands) if any(_has_command(each, turn) for turn in turns)]


def _has_command(command: str, turn: Message) -> bool:
    lines = [turn.about, turn.text] if turn.kind == TurnKind.CURE else [turn.about]
    is_named = re.search(rf"(?<![\w-]){re.escape(command)}(?![\w-])", triggers.plain(turn.in_full), re.ASCII)
    return bool(is_named) or any(triggers.runs(line, command) for line in [*lines, *turn.ran])


def commands_about(commands: list[str], texts: Sequence[str]) -> list[str]:
    """Return the commands that share a word with a note: a rule on commits is about `git commit`."""
    said = set(terms("\n".join(texts)))
    return [each for each in _specific_commands(commands) if said.intersection(keywords_in(each))]


def errors_in(errors: list[str], texts: Sequence[str]) -> list[str]:
    """Return the errors that are specific enough to be triggers, and that these texts show."""
    specific = filter(triggers.is_specific_error, usable_triggers(errors))
    return [each for each in specific if any(triggers.shows(text, each) for text in texts)]


def without_common_files(paths: list[str], project: str) -> list[str]:
    """Drop the paths that nearly every session touches, since a note on one would come in nearly every session."""
    latest = Session.objects.filter(project__in=names_of(project)).order_by("-modified")[:_RECENT_SESSIONS]
    touched: defaultdict[str, set[str]] = defaultdict(set)
    for session, files in Message.objects.filter(session__in=latest).exclude(files=[]).values_list("session", "files"):
        touched[session].update(files)
    if len(touched) < _FEWEST_SESSIONS:
        return paths

    def is_rare(path: str) -> bool:
        touching = sum(any(covers(path, file) for file in files) for files in touched.values())
        return touching < len(touched) * _COMMON_SHARE

    return list(filter(is_rare, paths))


def whole_path(path: str, files: list[str]) -> str:
    """Return the file that a shortened path means. The model may give "email.js:42" for "src/jobs/email.js"."""
    path = re.sub(r"(?::\d+(?:-\d+)?)+$", "", path)
    fitting = [file for file in files if f"/{file}".endswith(f"/{path}")]
    return fitting[0] if len(fitting) == 1 else path


def with_conditions(note: Note, given: RuleKeys) -> Note:
    """Return the note with the conditions that its own words bear out, if some call could then be judged by them."""
    text = "\n".join([note.title, note.content, note.evidence]).casefold()

    def borne_out(items: list[str]) -> list[str]:
        return [each for each in usable_triggers(items) if _shares_a_word(each.casefold(), text)]

    rule = note
    if any([given.must_run, given.must_have, given.must_not_have, given.must_change]):
        # A rule on a trailer need not say "commit": with a condition, its commands only tell where to look.
        commands = note.commands or _specific_commands(given.commands)
        rule = replace(
            note,
            must_run=borne_out(given.must_run),
            must_have=borne_out(given.must_have) if commands else [],
            must_not_have=borne_out(given.must_not_have),
            must_change=borne_out(given.must_change),
            commands=commands,
        )
        if not rule.has_conditions:
            return note  # with its branches or excuses alone, it would forbid every call that it is about
    at_finish = bool(rule.must_run + rule.must_change) and (given.at_finish or not rule.commands)
    if not (rule.commands or rule.paths or at_finish):
        return note
    branches, excuses = usable_triggers(given.on_branches), usable_triggers(given.unless)
    return replace(rule, on_branches=branches, unless=excuses, at_finish=at_finish)


def _shares_a_word(item: str, text: str) -> bool:
    """Return whether a word of the item begins one of the text's: `--draft` does in "open them as drafts"."""
    return item in text or any(re.search(rf"(?<![a-z0-9]){word}", text) for word in re.findall(r"[a-z0-9]+", item))
