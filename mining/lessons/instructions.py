"""Finds the lines of instruction files that contradict a note or keep causing a failure, and asks in Review."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, filterfalse, product
from pathlib import Path

from django.conf import settings
from django.db.models import Max, Q

from memories import projects, queries
from memories.curation import instruction_files, review
from memories.curation.instruction_files import Line, LineEdit
from memories.models import Memory, Proposal, ProposalKind, Revision
from memories.notes.note import GENERAL, Kind, Note, SourceType
from memories.search.terms import keywords_in, share_within, terms
from memories.system.files import stamp_at
from mining import profiles
from mining.habits import counting, steps
from mining.habits.counting import Group
from mining.llm import routing
from mining.llm.route import Route
from mining.models import Message, Occurrence, Session
from mining.sources.failed_commands import CommandLine

_SESSIONS = 3  # in which a failure must have come
_MOST_NOTES = 300  # a project's latest
_MOST_LINES = 3  # for one note or failure
_SHARE_ALIKE = 0.4  # of a line's keywords
_TRAPS = (Kind.FIX, Kind.ISSUE)  # these are checked by their failures, and not by their wording
_ERROR_CHARS = 120
_CODE_SPAN = re.compile(r"`([^`]+)`")


def check() -> None:
    """Make the proposals that are due, and withdraw those whose line or note has changed. It asks no model."""
    for proposal in Proposal.objects.filter(kind=ProposalKind.INSTRUCTION, state=Proposal.State.OPEN):
        edit = LineEdit.model_validate_json(proposal.subject)
        notes = Memory.objects.active().filter(id__in=proposal.memory_ids, fingerprint=edit.fingerprint)
        if not edit.number or (proposal.memory_ids and not notes.exists()):
            proposal.delete()
    counted = Occurrence.objects.aggregate(last=Max("pk"))["last"]
    worked_in = Session.objects.exclude(project="").values_list("project", flat=True).distinct()
    for project in filterfalse(projects.is_project_excluded, {*queries.active_by_project(), *worked_in}):
        files = [profiles.own() / "CLAUDE.md"] if project == GENERAL else instruction_files.of_project(project)
        _check_once(project, tuple(files), (settings.MEMEM.dir, Revision.current(), counted, *map(stamp_at, files)))


@lru_cache(maxsize=500)
def _check_once(project: str, files: tuple[Path, ...], state: object) -> None:
    """The cache keeps this from running again until the files, the notes or the counts are in another `state`."""
    words = {line: set(keywords_in(line.text)) for line in _lines_in(files)}
    if not words:
        return
    for group in counting.counted(project, _SESSIONS):
        if group.is_failure:
            _check_failure(group, list(words))
    notes = Memory.objects.active().filter(project=project, only_on_branch="", needs_review=False)
    for memory in notes.exclude(kind__in=_TRAPS).order_by("-updated")[:_MOST_NOTES]:
        said = keywords_in(f"{memory.title} {memory.content[:1000]}")
        clashing = [
            line for line in words if not words[line].isdisjoint(said) and instruction_files.corrected(line, memory)
        ]
        propose_rewording(clashing[:_MOST_LINES], memory)


def _lines_in(files: Iterable[Path]) -> Iterator[Line]:
    return chain.from_iterable(map(instruction_files.lines_in, files))


def lines_like(note: Note, route: Route | None) -> dict[str, Line]:
    """Return, by a label, the lines of the note's project for a model to judge. Wording shows only some clashes."""
    if note.kind in _TRAPS or note.source_type == SourceType.IMPORT or not routing.has_only(route, note.project):
        return {}
    said = set(terms(f"{note.title} {note.content[:1000]}"))
    lines = _lines_in(instruction_files.of_project(note.project))
    likeness = {line: share_within(keywords_in(line.text), said) for line in lines if not line.is_code}
    likest = sorted(likeness, key=likeness.__getitem__, reverse=True)[:_MOST_LINES]
    return {f"l{number}": line for number, line in enumerate(likest, 1) if likeness[line] >= _SHARE_ALIKE}


def propose_rewording(lines: Sequence[Line], memory: Memory) -> None:
    """Offer to make these lines say what the note does."""
    for line in lines:
        new = instruction_files.corrected(line, memory) or instruction_files.reworded(line, memory)
        _propose(line, new, memory, "It contradicts this note, and the agent is given both.")


def _propose(line: Line, new: str, memory: Memory | None, reason: str) -> None:
    """Offer the edit, unless the line is asked about already, was kept against this note, or is memem's own wording."""
    notes, ids, fingerprint = ([memory], [memory.id], memory.fingerprint) if memory else ([], [], "")
    same_matter = Q(state=Proposal.State.OPEN) | Q(memory_ids=[]) | Q(memory_ids=ids)
    for earlier in Proposal.objects.filter(same_matter, kind=ProposalKind.INSTRUCTION):
        edit = LineEdit.model_validate_json(earlier.subject)
        settled = edit.new if earlier.state == Proposal.State.ACCEPTED else edit.old
        if (edit.file, settled) == (line.file, line.text):
            return
    if new != line.text:
        edit = LineEdit(file=line.file, old=line.text, new=new, fingerprint=fingerprint)
        review.propose(ProposalKind.INSTRUCTION, notes, reason, subject=edit.model_dump_json())


def _check_failure(group: Group, lines: Sequence[Line]) -> None:
    """Propose to mend each line that names a command which, run as it is written there, fails more often than not."""
    failures: dict[str, dict[str, Message]] = defaultdict(dict)  # by command, and then by session
    for each in group.occurrences:
        for words in CommandLine(each.message.about).doers:
            failures[" ".join(words)][each.message.session_id] = each.message
    others = Message.objects.filter(session__project=group.project).exclude(session__in=list(group.sessions))
    error = " ".join(group.text.split())[:_ERROR_CHARS]
    for (command, by_session), line in product(failures.items(), lines):
        if len(by_session) < _SESSIONS or not (written := _as_written(command, line, by_session.values())):
            continue
        if others.filter(ran__icontains=command).values("session").distinct().count() > len(by_session):
            continue
        if cured := steps.usual_cure(list(by_session.values())):
            new = line.text.replace(written, " && ".join(cured[1]), 1)
        else:
            new = line.text.rstrip() + (f"  # fails: {error}" if line.is_code else f" (`{written}` fails: {error})")
        _propose(line, new, group.note, f"Its `{written}` has failed in {len(by_session)} sessions with “{error}”.")


def _as_written(command: str, line: Line, failed: Iterable[Message]) -> str:
    """Return the part of the line that tells the agent to run the command, if that is how the agent ran it."""
    if command not in line.text or instruction_files.forbids(line, command):
        return ""
    for span in [line.text.partition(" #")[0]] if line.is_code else _CODE_SPAN.findall(line.text):
        span = span.strip().removeprefix("$ ")
        is_named = any(" ".join(words) == command for words in CommandLine(span).doers)
        if is_named and any(span in each.about for each in failed):
            return span
    in_prose = re.search(rf"(?<![\w./-]){re.escape(command)}(?![\w/:-]| -)", _CODE_SPAN.sub("", line.text), re.ASCII)
    return command if in_prose and not line.is_code and not command.isalpha() else ""
