"""Sessions, their timeline, and the miner's controls."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce, Concat, Left
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from memem_site.admin.base import ListAdmin, Page, ProjectFilter, back, query_of
from memem_site.operations import erasing
from memem_site.templatetags.memem import with_code
from memories import projects
from memories.models import Memory
from mining import control, health, services
from mining.lessons.chunks import estimate
from mining.models import Session, State
from mining.sessions import handoffs, lifecycle, origins, privacy
from recall import deliveries
from recall.transcripts import agent_name, search_transcripts, speaker_of, start_of

_TURNS_A_PAGE = 100
_SESSIONS_A_PAGE = 30


class SessionAdmin(ListAdmin):
    heading = "Sessions"
    change_list_template = "memem/sessions.html"
    list_display = ["name", "project", "program", "standing", "memories", "when", "trouble"]
    list_filter = ["state", ProjectFilter, "agent"]
    search_fields = ["title", "id"]
    actions = ["mine", "skip", "forget"]

    def get_urls(self) -> list[URLPattern]:
        return [path("timeline/", self.admin_site.admin_view(timeline), name="timeline"), *super().get_urls()]

    def get_ordering(self, request: HttpRequest) -> list[str]:
        return ["-last_active"]

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        counts = health.session_counts()
        history = Session.objects.filter(state=State.HISTORY)
        return {
            "miner": health.miner_health(),
            "paused": control.is_paused(),
            "counts": counts,
            "total": counts[State.COMPLETE] + counts[State.WAITING] + counts[State.FAILED] + counts[State.PARKED],
            "unread": history.filter(unread=True).count(),
            "estimate": estimate(history),
        }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Session]:
        short_id = Left(OuterRef("id"), 8)
        mined = Memory.objects.filter(source_session=short_id).values("source_session")
        nearby = Session.objects.filter(id__gte=short_id, id__lt=Concat(short_id, Value("\uffff")))  # by the index
        namesakes = nearby.alias(start=Left("id", 8)).filter(start=short_id)
        return Session.objects.defer("recalled", "extracted").annotate(
            last_active=Coalesce("last_turn_at", "modified"),
            memory_count=Subquery(mined.annotate(count=Count("key")).values("count")),
            has_namesake=Exists(namesakes.exclude(id=OuterRef("id"))),
        )

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        session = self.row(request, object_id)
        if (action := request.POST.get("action", "")) in self.actions:
            getattr(self, action)(request, [session])
            return back(request)
        keys, wanted = list(session.dialogue().values_list("pk", flat=True)), query_of(request).at
        first = keys.index(wanted) // _TURNS_A_PAGE + 1 if wanted in keys else 1
        turns = Paginator(session.dialogue(), _TURNS_A_PAGE).get_page(request.GET.get("page", first))
        return Page(
            request,
            "session",
            str(session),
            session=session,
            agent=agent_name(session.agent),
            turns=turns,
            dialogue=[(turn, speaker_of(turn, session.agent)) for turn in turns],
            memories=origins.notes_from(session)[:100],
            given=deliveries.given_to(session.id),
            handoff=handoffs.of(session) if session.last_turn_at else None,
        )

    @admin.display(description="Session", ordering="title")
    def name(self, session: Session) -> str:
        return str(session)[:80]

    @admin.display(description="Agent", ordering="agent")
    def program(self, session: Session) -> str:
        name = agent_name(session.agent)
        return f"{name}, run by a program" if session.automated else name

    @admin.display(description="State", ordering="state")
    def standing(self, session: Session) -> str:
        return format_html('<span class="badge {0}">{0}</span>', session.state)

    def memories(self, session: Session) -> int:
        if getattr(session, "has_namesake", False):
            return len(origins.notes_from(session))
        return getattr(session, "memory_count", None) or 0

    @admin.display(description="Last active", ordering="last_active")
    def when(self, session: Any) -> str:
        return f"{timezone.localtime(session.last_active):%Y-%m-%d %H:%M}"

    def trouble(self, session: Session) -> str:
        return with_code((session.error or session.problem)[:120])

    @admin.action(description="Mine now, or retry")
    def mine(self, request: HttpRequest, chosen: Collection[Session]) -> None:
        for session in _queue(request, chosen):
            lifecycle.update(session, wanted=True)

    @admin.action(description="Skip")
    def skip(self, request: HttpRequest, chosen: Collection[Session]) -> None:
        _report(request, "Skipped", lifecycle.skip(chosen), chosen)

    @admin.action(description="Forget the dialogue")
    def forget(self, request: HttpRequest, chosen: Collection[Session]) -> None:
        remembered = [session for session in chosen if session.state != State.FORGOTTEN]
        erasing.forget_sessions(remembered)
        _report(request, "The dialogue is erased for good, and the memories stay", remembered, chosen)


def timeline(request: HttpRequest) -> Page:
    """Show where each session stopped, day by day, and search what was said."""
    query = query_of(request)
    handoffs.catch_up(query.project)
    sessions = handoffs.worked_in(query.project, since=start_of(query.since) if query.since else None)
    shown = Paginator(sessions, _SESSIONS_A_PAGE).get_page(request.GET.get("page"))
    names = handoffs.worked_in(None).exclude(project="").order_by().values_list("project", flat=True).distinct()
    return Page(
        request,
        "timeline",
        "Timeline",
        projects=sorted(set(map(projects.canonical, names))),
        project=query.project,
        query=query,
        hits=search_transcripts(query.q, query.project, limit=20, since=query.since),
        sessions=shown,
        entries=[(handoffs.of(each), agent_name(each.agent)) for each in shown if not privacy.is_excluded(each)],
    )


@require_POST
def miner(request: HttpRequest) -> HttpResponse:
    action = request.POST.get("action")
    if action in ("pause", "resume"):
        services.set_paused(action == "pause")
    else:
        states = [State.HISTORY] if action == "history" else [State.FAILED, State.PARKED]
        _queue(request, list(Session.objects.filter(state__in=states)))
    return back(request)


def _queue(request: HttpRequest, chosen: Collection[Session]) -> list[Session]:
    for session in chosen:
        if session.state not in (State.COMPLETE, *lifecycle.CLOSED) and privacy.is_excluded(session):
            lifecycle.exclude(session)
    queued = lifecycle.request(chosen)
    _report(request, "Queued for mining", queued, chosen)
    if queued and control.is_paused():
        messages.warning(request, "Mining is paused; resume it to go on.")
    return queued


def _report(request: HttpRequest, done: str, changed: Collection[Session], chosen: Collection[Session]) -> None:
    """What happened to how many, and why not to the rest."""
    if changed or not chosen:
        messages.success(request, f"{done}: {len(changed):,} session{pluralize(len(changed))}.")
    left = Counter(session.state for session in set(chosen) - set(changed))
    for state, count in left.items():
        which = pluralize(count, "session that is,sessions that are")
        messages.warning(request, f"Nothing to do for {count:,} {which} {state}.")
