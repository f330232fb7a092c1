"""Habits into notes: which groups are worth a call, and keeping each note's count up to date."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import chain, islice

from django.conf import settings
from django.db.models import Count, F, Max, Q, QuerySet
from django.utils import timezone

from memories import projects
from memories.checks import triggers
from memories.errors import ConflictError, NotFoundError, UnreadableNoteError
from memories.models import Memory, Repeat, RepeatCause
from memories.notes.note import GENERAL, Status, fingerprint
from memories.vault import audit, vault_files, writer
from mining.habits import counting
from mining.habits.counting import Group
from mining.lessons import reconcile, recurring
from mining.lessons.recurring import EXAMPLES, Draft, Offer
from mining.llm import gateway, ledger, routing
from mining.llm.gateway import CallOrigin
from mining.llm.route import Route
from mining.models import Occurrence, Purpose, Stage, State

SESSIONS = 3  # in which something must come, to be a habit
_CALLS_A_DAY = 4  # for one project. Groups that reach three sessions after those share tomorrow's first.
_RECURRING_IMPORTANCE = 4

# History is counted, but it becomes a note or goes to a model only once the user has asked for that.
_IS_TAKEN_UP = ~Q(message__session__state=State.HISTORY) | Q(message__mined=True, message__on_request=False)


def next_to_count() -> str:
    """Return a project that has something to count or to tally, or an empty name."""
    untallied = counting.countable().filter(pk__in=_untallied().values("message"))
    # A session that goes on is read after each turn, which must not start a worker each time.
    quiet_since = timezone.now() - timedelta(seconds=settings.MEMEM.miner_settle_seconds)
    is_live = Q(session__state=State.WAITING, session__requested=False, session__modified__gt=quiet_since)
    due = counting.projects_of(counting.uncounted().exclude(is_live))
    return next(iter(due or counting.projects_of(untallied.exclude(is_live))), "")


def count(project: str) -> None:
    """Count a batch of the project's messages. After the last, bring its notes up to date, with no model."""
    counting.count_some(project)
    if counting.uncounted(project).exists():
        return
    last = Occurrence.objects.aggregate(last=Max("pk"))["last"] or 0
    new = _untallied().filter(message__in=counting.countable(project), pk__lte=last)
    for group in counting.counted(project, SESSIONS, having=new):
        if not _tally(group) and not gateway.backend_for(routing.of_project(project)):
            _store(recurring.from_usual_cure(Offer(group, _taken_up(group).examples(EXAMPLES))), project)
    new.update(stage=Stage.TALLIED)


def open_projects() -> list[str]:
    """Return the projects that may have a group to offer, and have calls left for it today."""
    grown = counting.countable().filter(pk__in=_grown().values("message"))
    calls = ledger.today().filter(purpose=Purpose.RECURRING)
    return [each for each in counting.projects_of(grown) if calls.filter(project=each).count() < _CALLS_A_DAY]


def due(project: str) -> list[Offer]:
    """Return the groups that have reached three sessions, or have grown by half since the model declined them."""
    offers = []
    for group in counting.counted(project, SESSIONS, having=_grown()):
        examples = _sendable(_taken_up(group), routing.of_project(project))
        # One failure shows its cause and its cure, but a habit shows only in several requests.
        if len(examples) >= (1 if group.is_failure else SESSIONS):
            offers.append(Offer(group, examples))
    return offers


def learn(project: str, most: int = 5) -> list[Memory]:
    """Learn the project's largest groups that have no note, history included, in one call. Returns the notes."""
    vault_files.require()
    project = projects.canonical(project)
    route = routing.of_project(project)
    with audit.action(f"the learning of what recurs in {project}"):
        unnoted = [group for group in counting.of_project(project, SESSIONS) if not _tally(group)]
        if not gateway.backend_for(route):
            drafts = [recurring.from_usual_cure(Offer(group, group.examples(EXAMPLES))) for group in unnoted]
            return _store(list(chain(*drafts)), project)
        unnoted.sort(key=lambda group: any(each.stage == Stage.OFFERED for each in group.occurrences))
        offers = [Offer(group, examples) for group in unnoted if (examples := _sendable(group, route))]
        return offer(project, offers[:most])


def offer(project: str, offers: list[Offer]) -> list[Memory]:
    """Have the model word or decline these groups, and store the notes."""
    offers = [each for each in offers if not _tally(each.group)]  # a note may have been saved since
    if not offers:
        return []
    sent, drafts = recurring.ask(offers, CallOrigin([project], routing.of_project(project)))
    notes = _store(drafts, project)
    for each in sent:
        shown = Q(message__session__in=[example.message.session_id for example in each.examples])
        Occurrence.objects.filter(shown | Q(stage=Stage.TALLIED), leader=each.group.id).update(stage=Stage.OFFERED)
    return notes


def _store(drafts: list[Draft], project: str) -> list[Memory]:
    """Store the notes, and tie each one's groups to it, or to the note that said it already. Returns those notes."""
    fresh = reconcile.without_known([each.note for each in drafts])
    judgements = reconcile.judge_candidates(fresh, project, CallOrigin([project], routing.of_project(project)))
    reconcile.store_candidates(fresh, judgements)
    ids = []
    for draft in drafts:
        note = draft.note
        twins = Memory.objects.filter(fingerprint=fingerprint(note.content), project__in=[note.project, GENERAL])
        known = judgements[note.id].target if note.id in judgements else twins.last()
        memory = twins.filter(id=note.id).first() or known
        ids.append(memory.id if memory else note.id)
        for each in draft.offers:
            _tie(each.group, ids[-1])
    return list(Memory.objects.filter(id__in=ids))


def _untallied() -> QuerySet[Occurrence]:
    return Occurrence.objects.filter(_IS_TAKEN_UP, stage=Stage.NEW)


def _grown() -> QuerySet[Occurrence]:
    """Return the occurrences that the model has not seen, where they make up a third of a group with no note."""

    def sessions(**which: int) -> Count:
        return Count("message__session", distinct=True, filter=Q(**which))

    leaders = Occurrence.objects.exclude(leader=None).values("leader")
    sizes = leaders.annotate(
        total=sessions(), new=sessions(stage=Stage.TALLIED), seen=sessions(stage=Stage.OFFERED), note=Max("memory_id")
    )
    grown = sizes.filter(total__gte=SESSIONS, new__gt=0, seen__lte=2 * F("new"), note="")
    return Occurrence.objects.filter(leader__in=grown.values("leader"), stage=Stage.TALLIED)


def _taken_up(group: Group) -> Group:
    keys = set(Occurrence.objects.filter(_IS_TAKEN_UP, leader=group.id).values_list("pk", flat=True))
    return replace(group, occurrences=[each for each in group.occurrences if each.pk in keys])


def _sendable(group: Group, route: Route | None) -> list[Occurrence]:
    """Return examples from sessions whose text may go this route."""

    def may_go(example: Occurrence) -> bool:
        session = example.message.session
        return routing.is_mined(session.agent) and routing.may_send(route, group.project, session.id)

    return list(islice(filter(may_go, group.examples(len(group.sessions))), EXAMPLES))


def _tally(group: Group) -> bool:
    """Give the group's count to its note. Returns whether it has one, or had one that the user removed."""
    memory = group.note if group.memory_id else _note_on_error(group)
    if id := (memory.id if memory else group.memory_id):
        _tie(group, id)
    return bool(id)


def _note_on_error(group: Group) -> Memory | None:
    """Return the note whose `errors` fit a failure's most typical occurrence."""
    if group.is_failure:
        error = group.examples(1)[0].message.text
        notes = Memory.objects.active().filter(project__in=[group.project, GENERAL]).exclude(errors=[])
        for memory in notes.order_by("-importance", "key"):
            if any(triggers.shows(error, fragment) for fragment in memory.errors):
                return memory
    return None


def _tie(group: Group, memory_id: str) -> None:
    """Tie the group to its note, so that it is not offered again, and write the count into a mined note."""
    Occurrence.objects.filter(leader=group.id).update(memory_id=memory_id)
    tied = Occurrence.objects.filter(memory_id=memory_id, message__in=counting.countable(group.project))
    sessions = tied.values("message__session").distinct().count()
    with writer.change(audit.MINER) as change, suppress(ConflictError, NotFoundError, UnreadableNoteError):
        memory = Memory.objects.filter(id=memory_id).exclude(status=Status.DEPRECATED).first()
        if not memory:
            return
        if group.is_failure:  # each session in which it came back counts, whether or not a hook saw it
            repeats = [
                Repeat(memory_id=memory_id, session=session, cause=RepeatCause.ERROR_AGAIN, timestamp=moment)
                for session, moment in list(group.sessions.items())[1:]
            ]
            Repeat.objects.bulk_create(repeats, ignore_conflicts=True)
        now = writer.refreshed(memory)
        if now.project_id != group.project or sessions <= now.sessions:  # it never falls, as old dialogue expires
            return
        if now.sessions:
            change.update(now, sessions=sessions)
        elif not now.by_human:
            route = routing.of_note(now.project_id, now.source_session)  # its quotes go wherever it does
            quotes = recurring.with_quotes(now.evidence, _sendable(_taken_up(group), route))
            change.update(
                now, sessions=sessions, evidence=quotes, importance=max(now.importance, _RECURRING_IMPORTANCE)
            )
