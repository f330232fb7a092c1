"""What the agent did around a request or a failure, and which of those steps come each time."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile

from django.db.models import Q, QuerySet

from mining.habits.spans import spans_in
from mining.models import Message, Role, TurnKind
from mining.sources.failed_commands import CommandLine

_MOST_TURNS = 40
_MOST_STEPS = 12
_MOST_CURES = 20
_SHARE = 0.6  # of the times
_LEFT_OUT_TEXT = re.compile(r"\$\(cat <<[^\n]*…\s*\)")
_EDIT_OR_TRIMMING = re.compile(r"(?m)^\(edited .*| +2>&1| *\| *(?:head|tail)\b[^|;&\n]*?(?= *(?:[|;&]|$))")
_ACTION_OR_SCRIPT = re.compile(r"[a-z][a-z:_-]*|[\w./-]+\.(?:py|sh|js|mjs|ts|rb)")


def before(request: Message) -> list[Message]:
    """Return the agent's turns since the user last spoke, the latest first."""
    earlier = _turns_beside(request).filter(position__lt=request.position).order_by("-position", "-pk")
    return list(takewhile(lambda turn: turn.role != Role.USER, earlier[:_MOST_TURNS]))


def after(request: Message) -> list[str]:
    """Return the shell lines that worked from a request until the next. A mere "yes" does not end it."""
    lines: list[str] = []
    for turn in _later(request):
        lines += turn.ran
        if turn.role == Role.USER and spans_in(turn):
            break
    return lines


def cure_of(failure: Message) -> str:
    """Return what made a failed command work, a step on each line, or nothing."""
    for turn in _later(failure):
        if turn.kind == TurnKind.CURE and turn.about == failure.about:
            return turn.text
    return ""


def usual_cure(failures: Sequence[Message]) -> tuple[Message, list[str]] | None:
    """Return one of these failures and the commands that cured it, if most cures share a change, and two at least."""
    cures = {failure: cure for failure in failures[:_MOST_CURES] if (cure := commands_of(cure_of(failure)))}
    changes = {failure: _changes(failure, cure) for failure, cure in cures.items()}
    counts = Counter(chain(*changes.values()))
    usual = {change for change, count in counts.items() if count > max(1, len(cures) / 2)}
    if not usual:
        return None
    plainest = min(cures, key=lambda failure: (len(usual - changes[failure]), len(cures[failure])))
    return plainest, cures[plainest]


def commands_of(lines: str) -> list[str]:
    """Return the commands in stored shell lines, without edits and without what only trims their output."""
    commands = re.split(r"\n| && ", _EDIT_OR_TRIMMING.sub("", on_one_line(lines)))
    return [each for each in commands if each]


def _changes(failure: Message, cure: list[str]) -> set[str]:
    """Return what the cure has that the failed line lacks, and the options that it drops. A mere retry has none."""
    had, has = _traits(" && ".join(commands_of(failure.about))), _traits(" && ".join(cure))
    return (has - had) | {f"without {trait}" for trait in had - has if trait.startswith("-")}


def _traits(line: str) -> set[str]:
    """Return what a cure may change about a line: its commands, options, variables and folder."""
    parsed = CommandLine(line)
    options = re.findall(r"(?<!\S)-[\w-]+", " ".join(chain(*parsed.doers)))
    return {*shapes(line), *options, *parsed.variables, *{"cd"}.intersection(parsed.programs)}


def on_one_line(commands: str) -> str:
    """Return stored shell lines without the line breaks inside one command."""
    return re.sub(r"\s*\\\n\s*", " ", _LEFT_OUT_TEXT.sub("…", commands))


def shapes(line: str) -> list[str]:
    """Return what a shell line does, without what it does it to: `git commit`, `npm run build`."""
    found = []
    for program, *rest in CommandLine(on_one_line(line)).doers:
        actions = list(takewhile(_ACTION_OR_SCRIPT.fullmatch, rest))
        # A second word is mostly a branch, a package or a file, unless the first only leads to it.
        is_nested = program in ("gh", "glab", "aws", "gcloud") or actions[:1] in (["run"], ["exec"], ["compose"])
        found.append(" ".join([program, *actions[: 2 if is_nested else 1]]))
    return found


def shared(times: Sequence[list[str]]) -> list[str]:
    """Return the lines that came most of these times, in the order and the spelling of the fullest time."""
    counts = Counter(shape for lines in times for shape in shapes_of(lines))
    usual = {shape for shape, count in counts.items() if count >= max(2, _SHARE * len(times))}
    fullest = max(times, key=lambda lines: len(usual & shapes_of(lines)), default=[])
    steps = []
    for line in fullest:
        if usual.intersection(shapes(line)):
            usual.difference_update(shapes(line))
            steps.append(on_one_line(line))
    return steps[:_MOST_STEPS]


def shapes_of(lines: Iterable[str]) -> set[str]:
    return {shape for line in lines for shape in shapes(line)}


def _later(message: Message) -> QuerySet[Message]:
    is_later = Q(position__gt=message.position) | Q(position=message.position, pk__gt=message.pk)
    return _turns_beside(message).filter(is_later)[:_MOST_TURNS]


def _turns_beside(message: Message) -> QuerySet[Message]:
    """Return its session's turns, without those that were said in another project."""
    return message.session.dialogue().filter(project=message.project_id)
