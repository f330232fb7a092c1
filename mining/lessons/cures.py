"""A lesson from a failure that the same step has cured again and again. It takes no model."""

import re
from collections import Counter

from memories.checks import triggers
from memories.checks.error_lines import cause_of
from memories.notes.note import Kind
from mining.habits import steps
from mining.lessons.extraction import Lesson
from mining.lessons.statements import TAG
from mining.models import Occurrence
from mining.sources.failed_commands import CommandLine

_MOST_COMPARED = 20
_TITLE_ERROR_CHARS = 70


def lesson_of(examples: list[Occurrence]) -> tuple[Occurrence, Lesson] | None:
    """Return the lesson of these failures, and the one that it quotes, if most of their cures agree."""
    examples = examples[:_MOST_COMPARED]
    cures = {each: _commands_in(cure) for each in examples if (cure := steps.cure_of(each.message))}
    changes = {each: _changes(each.message.about, cure) for each, cure in cures.items()}
    counts = Counter(change for found in changes.values() for change in found)
    usual = {change for change, count in counts.items() if count >= 2 and count * 2 > len(cures)}
    example = min(cures, key=lambda each: (len(usual - changes[each]), len(cures[each])), default=None)
    failing = Counter(shape for each in examples for shape in dict.fromkeys(steps.shapes(each.message.about)))
    if not (usual and example and failing):
        return None
    culprit = max(failing, key=failing.__getitem__)  # of a line's commands, the one that is there most often
    needed = [each for each in cures[example] if usual & _traits(each) or culprit in steps.shapes(each)]
    remedy = ", then ".join(f"`{each}`" for each in dict.fromkeys(needed or cures[example]))
    fragments = _shared_fragment([each.text for each in examples])
    return example, Lesson(
        title=f"`{culprit}` fails with “{[*fragments, example.text][0][:_TITLE_ERROR_CHARS]}”; {remedy} worked",
        content=f"`{culprit}` keeps failing with “{example.text}”. What cures it is {remedy}, or the like.",
        kind=Kind.FIX,
        importance=4,
        tags=[TAG],
        commands=[culprit],
        errors=fragments,
        evidence=example.text,
    )


def _commands_in(cure: str) -> list[str]:
    commands = re.split(r"\n| && ", steps.on_one_line(cure))
    return [each for each in commands if not each.startswith("(edited ")]


def _changes(failed: str, cure: list[str]) -> set[str]:
    """Return what the cure has that the failed line lacks, and the options that it drops. A mere retry has none."""
    had = _traits(steps.on_one_line(failed))
    has = {trait for command in cure for trait in _traits(command)}
    return (has - had) | {f"without {trait}" for trait in had - has if trait.startswith("-")}


def _traits(line: str) -> set[str]:
    parsed = CommandLine(line)
    options = {word.partition("=")[0] for words in parsed.doers for word in words if word.startswith("-")}
    return {*steps.shapes(line), *options, *parsed.variables, *{"cd"}.intersection(parsed.programs)}


def _shared_fragment(errors: list[str]) -> list[str]:
    """Return the longest part of the cause that does not vary, if it is specific enough to know the error by."""
    parts = [part.strip(" :.") for part in re.split(r"(?<!\w)_|_(?!\w)", cause_of(errors[0]))]
    shared = [part for part in parts if all(triggers.shows(error, part) for error in errors)]
    return sorted(filter(triggers.is_specific_error, shared), key=len)[-1:]
