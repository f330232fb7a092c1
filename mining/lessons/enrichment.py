"""Model work that can wait: reconciling stored notes, wording habits, and writing cues, triggers and overviews."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet
from pydantic import BaseModel

from memories import projects, queries
from memories.errors import ConflictError, MememError, NotFoundError, UnreadableNoteError
from memories.exchange import playbooks, syncing
from memories.models import Memory, Playbook
from memories.notes.note import Kind, Status
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.search import bans
from memories.search.terms import terms
from memories.system import state
from memories.vault import audit, writer
from memories.vault.audit import MINER
from mining import control, profiles
from mining.lessons import chunks, evidence, habits, reconcile
from mining.lessons.evidence import RuleKeys
from mining.llm import gateway, ledger, routing
from mining.llm.backend import ModelUnavailableError
from mining.llm.gateway import CallOrigin
from mining.llm.route import Route
from mining.models import Purpose

logger = logging.getLogger(__name__)

_MOST_CONSIDERED = 200  # a whole vault may have just arrived, and the planner asks often

PLAYBOOK_NOTES = 60
PLAYBOOK_CHANGES = 8  # so many of those must be new before the overview is written again
_MOST_STATEMENTS = 10

_MARKS = {"triggers_checked": True, "conditions_checked": True}

BATCH = 20
_SHOWN_CHARS = 1000
_NOTE_CHARS = 50  # what the JSON around a note adds
_REPLY_CHARS = 250  # a small model's reply about a note takes room too


def next_due() -> Purpose | None:
    """Return the first chore that has work and may call the model now."""
    for purpose, chore in _CHORES.items():
        if not control.is_waiting(purpose) and ledger.has_room(purpose) and chore.find_work():
            return purpose
    return None


def do(purpose: str) -> None:
    """Run one chore. After a failure it waits, longer each time."""
    chore = _CHORES[Purpose(purpose)]
    # The wait starts first, so that a chore that fails in any way is not tried again at once.
    control.start_wait(purpose, reconcile.RETRY_SECONDS, doubling=True)
    try:
        with audit.action(chore.label):
            if work := chore.find_work():
                chore.run(work)
    except ModelUnavailableError as error:
        logger.info("The %s chore waits: %s", purpose, error)
    except MememError as error:
        logger.warning("The %s chore failed: %s", purpose, error)
        wait = control.wait(purpose)
        control.start_wait(purpose, wait.seconds if wait else 0, message=str(error))
        return
    control.end_wait(purpose)


def _next_pending() -> list[Memory]:
    """Return a batch of one project's notes that have yet to be compared with their neighbours."""
    pending = Memory.objects.filter(pending=True).order_by("key")
    return list(next(_by_project_and_route(pending, Purpose.RECONCILE), pending.none())[:BATCH])


def _reconcile(memories: list[Memory]) -> None:
    reconcile.reconcile_pending(memories, _route_of(memories[0]))


def _next_with_habits() -> str:
    """Return a project that has something to count, or else groups of requests or failures for the model to word."""
    if project := habits.next_to_count():
        return project
    for project in habits.open_projects():
        if _is_open(routing.of_project(project), Purpose.RECURRING) and habits.due(project):
            return project
    return ""


def _learn_habits(project: str) -> None:
    """Count, which takes no model. Once all is counted, have the model word what recurs."""
    if project == habits.next_to_count():
        habits.count(project)
    else:
        habits.offer(project, habits.due(project))


# The names, fields and docstrings of the replies' classes are sent to the model, in their schemas.
class NoteCues(RuleKeys):
    number: int
    cues: list[str]
    kind: Kind | None = None
    errors: list[str] = []


class Cues(BaseModel):
    notes: list[NoteCues]


def _next_without_cues() -> list[Memory]:
    """Return a batch of one project's notes, so that no note is given cues from another project's words."""
    unchecked_rules = Q(kind__in=bans.RULE_KINDS, status=Status.ACTIVE, conditions_checked=False, guard=False)
    waiting = Memory.objects.filter(Q(needs_cues=True) | Q(needs_triggers=True) | unchecked_rules).order_by("-key")
    for notes in _by_project_and_route(waiting, Purpose.CUES):
        if batch := _fitting_one_call(filter(_is_worth_a_call, notes[:_MOST_CONSIDERED].iterator(BATCH))):
            return batch
    return []


def _write_cues(memories: list[Memory]) -> None:
    """Give cues, triggers and conditions to notes that the extractor did not write, or wrote before it gave them."""
    origin = CallOrigin([memory.project_id for memory in memories], _route_of(memories[0]))
    reply = gateway.ask(Purpose.CUES, {"notes": _numbered(memories)}, Cues, origin=origin)
    answers = {each.number: each for each in reply.notes}
    for number, memory in enumerate(memories, 1):
        fields = _new_labels(memory, answers[number]) if number in answers else {}
        # The mark is in the file, so that neither another machine nor a rebuilt database pays for the note again.
        with writer.change(MINER) as change, suppress(ConflictError, NotFoundError, UnreadableNoteError):
            change.update(memory, expected_hash=memory.file_hash, **_MARKS, **fields)
        # A file that cannot take the mark is not offered again until it changes.
        unchanged = Memory.objects.filter(key=memory.key, revision=memory.revision)
        unchanged.update(needs_cues=False, needs_triggers=False, conditions_checked=True)


def _is_worth_a_call(memory: Memory) -> bool:
    """Return whether to pay for the note's labels. A single word states no rule and no cure."""
    if syncing.left_to_its_author(memory):
        return False
    words = [term for term in terms(memory.content[:200]) if not term.isdecimal()]
    return memory.needs_cues or len(words) > 1


def _new_labels(memory: Memory, answer: NoteCues) -> dict[str, Any]:
    """Return the labels that the note lacks. What a guard stops is for the user alone to say."""
    fields: dict[str, Any] = {}
    cues = evidence.tidy_labels(answer.cues)
    if not memory.cues and not injection_reason("\n".join(cues)):
        fields["cues"] = cues
    if not memory.kind and answer.kind:
        fields["kind"] = answer.kind.value
    texts = [memory.title, memory.content, memory.evidence]
    if not (memory.commands or memory.guard):
        fields["commands"] = evidence.commands_about(answer.commands, [*texts, *memory.cues, *cues])
    if not memory.errors:
        fields["errors"] = evidence.errors_in(answer.errors, texts)
    note = replace(memory.as_note(), **fields)
    if note.kind in bans.RULE_KINDS and not bans.is_checkable(note):
        paths = note.paths or evidence.usable_triggers(answer.paths)
        rule = evidence.with_conditions(replace(note, paths=paths), answer)
        if bans.is_checkable(rule):
            fields |= note.changes_to(rule)
    return fields


class Statement(BaseModel):
    text: str
    sources: list[int]


class Overview(BaseModel):
    statements: list[Statement]


def _next_outgrown() -> str:
    """Return a project whose overview no longer reflects its memories, or an empty name."""
    seen = dict(Playbook.objects.values_list("project", "refined_from"))
    for project, count in queries.active_by_project().items():
        if count < PLAYBOOK_CHANGES or projects.is_project_excluded(project):
            continue
        # Another machine may have paid for a newer overview, which then came with the playbook's page.
        if (
            _has_outgrown(project, seen.get(project, []))
            and _is_open(routing.of_project(project), Purpose.PLAYBOOK)
            and _has_outgrown(project, playbooks.adopt_overview_from_page(project))
        ):
            return project
    return ""


def _write_overview(project: str) -> None:
    main = list(_main_notes(project))
    route = routing.of_project(project)
    sendable = [each for each in main if routing.may_send(route, project, each.source_session)]
    shown = _fitting_one_call(sendable, PLAYBOOK_NOTES)
    reply = Overview(statements=[])
    if shown:
        data = {"project": project, "notes": _numbered(shown)}
        reply = gateway.ask(Purpose.PLAYBOOK, data, Overview, origin=CallOrigin([project], route))
    by_number = dict(enumerate(shown, 1))
    statements = []
    for statement in reply.statements[:_MOST_STATEMENTS]:
        if statement.sources and set(statement.sources) <= by_number.keys() and not injection_reason(statement.text):
            cited = {by_number[number].id: by_number[number].fingerprint for number in statement.sources}
            statements.append(playbooks.CitedStatement(text=clean(statement.text), sources=cited))
    seen = [memory.fingerprint for memory in main]
    playbooks.store_overview(project, playbooks.StoredOverview(statements=statements, seen=seen))
    playbooks.refresh()  # no note has changed, so the write path does not know


def _has_outgrown(project: str, seen: list[str]) -> bool:
    now = set(_main_notes(project).values_list("fingerprint", flat=True))
    return len(now.difference(seen)) >= PLAYBOOK_CHANGES


def _main_notes(project: str) -> QuerySet[Memory]:
    """Return the notes to write an overview from. It is given on every branch, so none is tied to one."""
    notes = Memory.objects.active().filter(project=project, only_on_branch="")
    return notes.order_by("-importance", "-updated")[:PLAYBOOK_NOTES]


def _by_project_and_route(memories: QuerySet[Memory], purpose: Purpose) -> Iterator[QuerySet[Memory]]:
    """Yield the notes in groups that may share a call now. Excluded projects and closed routes are left out."""
    groups: defaultdict[tuple[str, Route | None], list[str]] = defaultdict(list)
    for project, source in dict.fromkeys(memories.values_list("project", "source_session")):
        groups[project, None if settings.MEMEM.model_url else routing.of_note(project, source)].append(source)
    for (project, route), sessions in groups.items():
        if not projects.is_project_excluded(project) and _is_open(route, purpose):
            yield memories.filter(project=project, source_session__in=sessions)


def _route_of(memory: Memory) -> Route | None:
    return routing.of_note(memory.project_id, memory.source_session)


def _is_open(route: Route | None, purpose: Purpose) -> bool:
    """Return whether a route can take a call now. A profile that has removed the plugin pays for none unasked."""
    if route and route.profile in profiles.uninstalled():
        is_asked = route.profile == profiles.own() and state.is_held("foreground")
        if not is_asked:
            return False
    return not gateway.obstacle(purpose, route)


def _fitting_one_call(memories: Iterable[Memory], most: int = BATCH) -> list[Memory]:
    def size(memory: Memory) -> int:
        return len(memory.title) + len(memory.content[:_SHOWN_CHARS]) + _NOTE_CHARS + _REPLY_CHARS

    return chunks.fitting(islice(memories, most), size, gateway.room())


def _numbered(memories: Sequence[Memory]) -> list[dict[str, object]]:
    return [
        {"number": number, "title": memory.title, "content": memory.content[:_SHOWN_CHARS]}
        for number, memory in enumerate(memories, 1)
    ]


@dataclass(frozen=True)
class Chore:
    label: str  # of its change set
    find_work: Callable[[], Any]  # empty if it is not due
    run: Callable[[Any], None]  # takes that work


_CHORES = {
    Purpose.RECONCILE: Chore("the comparing of new notes with known ones", _next_pending, _reconcile),
    Purpose.RECURRING: Chore("the learning of habits", _next_with_habits, _learn_habits),
    Purpose.CUES: Chore("the writing of cues", _next_without_cues, _write_cues),
    Purpose.PLAYBOOK: Chore("the writing of a playbook", _next_outgrown, _write_overview),
}
