"""A lesson from a failure that the same step has cured again and again. It takes no model."""

from collections import Counter
from difflib import SequenceMatcher

from memories.checks import triggers
from memories.notes.note import Kind
from mining.habits import steps
from mining.habits.groups import Group
from mining.lessons.extraction import Lesson
from mining.lessons.statements import TAG
from mining.models import Occurrence
from mining.sources.failed_commands import CommandLine

_MOST_COMPARED = 20
_TITLE_ERROR_CHARS = 60


def lesson_of(group: Group, examples: list[Occurrence]) -> tuple[Occurrence, Lesson] | None:
    """Return the lesson and the example that it quotes, if most of the cures agree."""
    cures = {each: cure for each in examples[:_MOST_COMPARED] if (cure := steps.cure_of(each.message))}
    changes = {each: _changes(each.message.about, cure) for each, cure in cures.items()}
    counts = Counter(change for found in changes.values() for change in found)
    usual = {change for change, count in counts.items() if count >= 2 and count * 2 > len(cures)}
    if not usual:
        return None
    example = min(cures, key=lambda each: (len(usual - changes[each]), len(cures[each])))
    failed = example.message.about
    *earlier, last = _commands_in(cures[example])
    needed = [line for line in earlier if usual & _changes(failed, line)]
    remedy = ", then ".join(f"`{line}`" for line in [*needed, last])
    fragment = _shared_fragment([each.text for each in group.occurrences[-_MOST_COMPARED:]])
    return example, Lesson(
        title=f"On “{(fragment or example.text)[:_TITLE_ERROR_CHARS]}”, run {remedy}",
        content=f"`{failed}` fails with “{example.text}”. This has cured it: {remedy}.",
        kind=Kind.FIX,
        importance=4,
        tags=[TAG],
        commands=steps.shapes(failed)[-1:],
        errors=[fragment],
        evidence=example.text,
    )


def _commands_in(cure: str) -> list[str]:
    return [line for line in cure.splitlines() if not line.startswith("(edited ")]


def _changes(failed: str, cure: str) -> set[str]:
    """Return what the cure has that the failed line lacks, and the options that it drops. A mere retry has none."""
    had = _traits(failed)
    has = {trait for line in _commands_in(cure) for trait in _traits(line)}
    return (has - had) | {f"without {trait}" for trait in had - has if trait.startswith("-")}


def _traits(line: str) -> set[str]:
    parsed = CommandLine(line)
    options = {word.partition("=")[0] for words in parsed.doers for word in words if word.startswith("-")}
    return {*steps.shapes(line), *options, *parsed.variables, *{"cd"}.intersection(parsed.programs)}


def _shared_fragment(errors: list[str]) -> str:
    """Return the longest passage that all these lines have, if it is specific enough to know the error by."""
    fragment = errors[0]
    for error in errors[1:]:
        match = SequenceMatcher(None, fragment, error, autojunk=False).find_longest_match()
        fragment = fragment[match.a : match.a + match.size]
    fragment = fragment.strip(" '\"`:/")
    return fragment if triggers.is_specific_error(fragment) else ""
