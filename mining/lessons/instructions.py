"""Finds the lines of instruction files that contradict a note or keep causing a failure, and asks in Review."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.db.models import Max

from memories import projects, queries
from memories.curation import contradictions, instruction_files, review
from memories.curation.instruction_files import Line, LineEdit
from memories.models import Memory, Proposal, ProposalKind, Revision
from memories.notes.note import GENERAL, Kind, Note, SourceType
from memories.search.terms import keywords_in, share_within, terms
from memories.system.files import stamp_at
from mining import profiles
from mining.habits import groups, steps
from mining.habits.groups import Group
from mining.llm import routing
from mining.llm.route import Route
from mining.models import Message, Occurrence, Session
from mining.sources.failed_commands import CommandLine

_SESSIONS = 3  # in which a failure must have come
_MOST_NOTES = 300  # a project's latest
_MOST_LINES = 3  # for one note or failure
_SHARE_ALIKE = 0.4  # of a line's keywords
_TRAPS = (Kind.FIX, Kind.ISSUE)  # these are checked by their failures, and not by their wording
_MOST_CURES = 20
_ERROR_CHARS = 120
_CODE_SPAN = re.compile(r"`([^`]+)`")
_TRIMMED_OUTPUT = re.compile(r"\s+2>&1|\s*\|\s*(?:head|tail)\b[^|;&]*")


def check() -> None:
    """Make the proposals that are due, and withdraw those whose line or note has changed. It asks no model."""
    for proposal in Proposal.objects.filter(kind=ProposalKind.INSTRUCTION, state=Proposal.State.OPEN):
        edit = LineEdit.model_validate_json(proposal.subject)
        notes = Memory.objects.active().filter(id__in=proposal.memory_ids, fingerprint=edit.fingerprint)
        if not edit.number or (proposal.memory_ids and not notes.exists()):
            proposal.delete()
    counted = Occurrence.objects.aggregate(last=Max("pk"))["last"]
    worked_in = Session.objects.exclude(project="").values_list("project", flat=True).distinct()
    for project in {*queries.active_by_project(), *worked_in}:
        files = [profiles.own() / "CLAUDE.md"] if project == GENERAL else instruction_files.of_project(project)
        if files and not projects.is_project_excluded(project):
            state = (settings.MEMEM.dir, Revision.current(), counted, *map(stamp_at, files))
            _check_once(project, tuple(files), state)


@lru_cache(maxsize=500)
def _check_once(project: str, files: tuple[Path, ...], state: object) -> None:
    """The cache keeps this from running again until the files, the notes or the counts are in another `state`."""
    lines = [line for file in files for line in instruction_files.lines_in(file)]
    if not lines:
        return
    for group in groups.counted(project, _SESSIONS):
        if group.is_failure:
            _check_failure(group, lines)
    words = {line: set(keywords_in(line.text)) for line in lines}
    notes = Memory.objects.active().filter(project=project, only_on_branch="", needs_review=False)
    for memory in notes.exclude(kind__in=_TRAPS).order_by("-updated")[:_MOST_NOTES]:
        said = keywords_in(f"{memory.title} {memory.content[:1000]}")
        near = [line for line in lines if not words[line].isdisjoint(said)]
        propose_rewording([line for line in near if contradictions.corrected(line, memory)][:_MOST_LINES], memory)


def lines_like(note: Note, route: Route | None) -> dict[str, Line]:
    """Return, by a label, the lines of the note's project for a model to judge. Wording shows only some clashes."""
    if note.kind in _TRAPS or note.source_type == SourceType.IMPORT or not routing.has_only(route, note.project):
        return {}
    said = set(terms(f"{note.title} {note.content[:1000]}"))
    lines = [line for file in instruction_files.of_project(note.project) for line in instruction_files.lines_in(file)]
    likeness = {line: share_within(keywords_in(line.text), said) for line in lines if not line.is_code}
    likest = sorted(likeness, key=likeness.__getitem__, reverse=True)[:_MOST_LINES]
    return {f"l{number}": line for number, line in enumerate(likest, 1) if likeness[line] >= _SHARE_ALIKE}


def propose_rewording(lines: Sequence[Line], memory: Memory) -> None:
    """Offer to make these lines say what the note does. The note of a branch changes no file that all branches have."""
    for line in [] if memory.only_on_branch else lines:
        new = contradictions.corrected(line, memory) or contradictions.reworded(line, memory)
        _propose(line, new, memory, "It contradicts this note, and the agent is given both.")


def _propose(line: Line, new: str, memory: Memory | None, reason: str) -> None:
    """Offer the edit, unless the line is asked about already, was kept against this note, or is memem's own wording."""
    for earlier in Proposal.objects.filter(kind=ProposalKind.INSTRUCTION):
        edit = LineEdit.model_validate_json(earlier.subject)
        is_same_matter = earlier.memory_ids in ([], [memory.id] if memory else [])
        if earlier.state == Proposal.State.ACCEPTED:
            is_settled = edit.new == line.text and is_same_matter
        else:
            is_settled = edit.old == line.text and (is_same_matter or earlier.state == Proposal.State.OPEN)
        if is_settled and edit.file == line.file:
            return
    if new != line.text:
        edit = LineEdit(file=line.file, old=line.text, new=new, fingerprint=memory.fingerprint if memory else "")
        review.propose(ProposalKind.INSTRUCTION, [memory] if memory else [], reason, subject=edit.model_dump_json())


def _check_failure(group: Group, lines: Sequence[Line]) -> None:
    """Propose to mend each line that names a command which, run as it is written there, fails more often than not."""
    failures: dict[str, dict[str, Message]] = defaultdict(dict)  # by command, and then by session
    for each in group.occurrences:
        for words in CommandLine(each.message.about).doers:
            failures[" ".join(words)][each.message.session_id] = each.message
    for command, by_session in failures.items():
        if len(by_session) < _SESSIONS:
            continue
        failed = list(by_session.values())
        blamed = [(line, written) for line in lines if (written := _as_written(command, line, failed))]
        if not blamed or _sessions_it_worked_in(command, group) > len(failed):
            continue
        error = " ".join(group.text.split())[:_ERROR_CHARS]
        cure = _usual_cure(failed)
        for line, written in blamed[:_MOST_LINES]:
            warning = f"  # fails: {error}" if line.is_code else f" (`{written}` fails: {error})"
            new = line.text.replace(written, cure, 1) if cure else line.text.rstrip() + warning
            _propose(line, new, group.note, f"Its `{written}` has failed in {len(failed)} sessions with “{error}”.")


def _as_written(command: str, line: Line, failed: Sequence[Message]) -> str:
    """Return the part of the line that tells the agent to run the command, if that is how the agent ran it."""
    if command not in line.text or contradictions.forbids(line, command):
        return ""
    for span in [line.text.partition(" #")[0]] if line.is_code else _CODE_SPAN.findall(line.text):
        span = span.strip().removeprefix("$ ")
        is_named = command in map(" ".join, CommandLine(span).doers)
        if is_named and any(span in each.about for each in failed):
            return span
    in_prose = re.search(rf"(?<![\w./-]){re.escape(command)}(?![\w/:-]| -)", _CODE_SPAN.sub("", line.text), re.ASCII)
    return command if in_prose and not line.is_code and not command.isalpha() else ""


def _sessions_it_worked_in(command: str, group: Group) -> int:
    others = Message.objects.filter(session__project=group.project).exclude(session__in=list(group.sessions))
    return others.filter(ran__icontains=command).values("session").distinct().count()


def _usual_cure(failed: Sequence[Message]) -> str:
    """Return, as one shell line, what has worked instead at least twice. A mere retry or an edit is no cure."""
    cures: Counter[str] = Counter()
    for failure in failed[-_MOST_CURES:]:
        cure = steps.cure_of(failure)
        if cure and cure != failure.about and "(edited " not in cure:
            cures[" && ".join(_TRIMMED_OUTPUT.sub("", line).strip() for line in cure.splitlines())] += 1
    return next((cure for cure, count in cures.most_common(1) if count >= 2), "")
