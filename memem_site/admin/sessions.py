"""Sessions, and the miner's controls."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.html import format_html

from memem_site.admin.base import ListAdmin, Page, back, number
from memories.models import Memory
from mining import control, health
from mining.lessons.estimate import estimate
from mining.lessons.miner import mine_soon, skip
from mining.models import Session, State
from recall import forgetting

_TURNS_A_PAGE = 100
_ACTIONS: dict[str, tuple[Callable[[Sequence[Session]], object], str]] = {
    "mine": (mine_soon, "Queued for mining."),
    "skip": (skip, "Skipped."),
    "forget": (
        forgetting.forget_sessions,
        "The dialogue is erased, and will not be read again. Memories stay.",
    ),
}


class SessionAdmin(ListAdmin):
    heading = "Sessions"
    change_list_template = "memem/sessions.html"
    list_display = ["name", "project", "standing", "memories", "when", "trouble"]
    list_filter = ["state", "project"]
    search_fields = ["title", "id"]
    ordering = ["-modified"]
    actions = ["mine", "skip", "forget"]

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        return _miner_context()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Session]:
        mined = Memory.objects.filter(source_session=Left(OuterRef("id"), 8)).values("source_session")
        counted = Subquery(mined.annotate(count=Count("key")).values("count"))
        return Session.objects.defer("recalled", "extracted").annotate(memory_count=counted)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        session = self.row(request, object_id)
        if (action := request.POST.get("action", "")) in _ACTIONS:
            _act(request, action, [session])
            return back(request)
        turns = session.messages.exclude(text="").order_by("pk")
        first = turns.filter(pk__lt=number(request.GET.get("at"))).count() // _TURNS_A_PAGE + 1
        return Page(
            request,
            "session",
            str(session),
            session=session,
            turns=Paginator(turns, _TURNS_A_PAGE).get_page(request.GET.get("page", first)),
            memories=Memory.objects.filter(source_session__in=[session.short_id, session.id])[:100],
        )

    @admin.display(description="Session", ordering="title")
    def name(self, session: Session) -> str:
        return str(session)[:80]

    @admin.display(description="State", ordering="state")
    def standing(self, session: Session) -> str:
        return format_html('<span class="badge {0}">{0}</span>', session.state)

    def memories(self, session: Session) -> int:
        return getattr(session, "memory_count", None) or 0

    @admin.display(description="Last active", ordering="modified")
    def when(self, session: Session) -> str:
        return f"{timezone.localtime(session.modified):%Y-%m-%d %H:%M}"

    def trouble(self, session: Session) -> str:
        return (session.error or session.problem)[:120]

    @admin.action(description="Mine now, or retry")
    def mine(self, request: HttpRequest, chosen: QuerySet[Session]) -> None:
        _act(request, "mine", list(chosen))

    @admin.action(description="Skip")
    def skip(self, request: HttpRequest, chosen: QuerySet[Session]) -> None:
        _act(request, "skip", list(chosen))

    @admin.action(description="Forget the dialogue")
    def forget(self, request: HttpRequest, chosen: QuerySet[Session]) -> None:
        _act(request, "forget", list(chosen))


def miner(request: HttpRequest) -> HttpResponse:
    """A GET gives the miner's panel, which the page fetches again while there is work."""
    action = request.POST.get("action")
    if action in ("pause", "resume"):
        control.set_paused(action == "pause")
    elif action == "history":
        _act(request, "mine", list(Session.objects.filter(state=State.HISTORY)))
    return back(request) if action else render(request, "memem/parts/miner.html", _miner_context())


def _miner_context() -> dict[str, Any]:
    counts = health.session_counts()
    history = Session.objects.filter(state=State.HISTORY)
    return {
        "miner": asdict(health.miner_health()),
        "paused": control.is_paused(),
        "counts": counts,
        "total": sum(counts[state] for state in (State.COMPLETE, State.WAITING, State.FAILED, State.PARKED)),
        "unread": history.filter(unread=True).count(),
        "estimate": estimate(history),
    }


def _act(request: HttpRequest, action: str, chosen: Sequence[Session]) -> None:
    change, done = _ACTIONS[action]
    change(chosen)
    paused = action == "mine" and control.is_paused()
    messages.success(request, done + " Mining is paused; resume it to go on." * paused)
