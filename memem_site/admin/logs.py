"""The audit trail, with its diffs and undo, and the ledger of model calls."""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, OuterRef, QuerySet, Subquery, Sum
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import yesno
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.http import require_POST

from memem_site.admin import dashboard
from memem_site.admin.base import ListAdmin, Page, ProjectFilter, back
from memem_site.operations.undo import changed_fields, undo_change_set
from memories.errors import ChangedSinceError
from memories.models import Event, Memory
from memories.search.terms import CJK
from mining.models import ModelCall

_WORD = re.compile(rf"[^\W{CJK}]+\s*|.", re.DOTALL)
_MOST_SHOWN = 50
_MAX_WORDS = 3000  # comparing is quadratic, so longer texts are shown whole
_STEP_FIELDS = {"project", "state"}  # the rest of a step that is no change to a note is only there for undo
_BOOKKEEPING = {"reviewed", "triggers_checked", "said_at"}
_LABELS = {"content": "text", "source_type": "source", "valid_to": "valid until"}


class AuditAdmin(ListAdmin):
    heading = "Audit trail"
    list_display = ["when", "op", "actor", "memory", "project", "changed", "part_of"]
    list_filter = ["op", "actor", "timestamp", ProjectFilter]
    search_fields = ["title", "memory_id"]
    ordering = ["-pk"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return Event.objects.annotate(key=Subquery(Memory.objects.filter(id=OuterRef("memory_id")).values("key")))

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Page:
        event = self.row(request, object_id)
        together = self.get_queryset(request).filter(change=event.change).order_by("pk")
        others = [(each, differences(each)) for each in together.exclude(pk=event.pk)[:_MOST_SHOWN]]
        context = {"event": event, "changes": differences(event), "others": others, "count": together.count() - 1}
        return Page(request, "event", event.title, **context)

    @admin.display(ordering="pk")
    def when(self, event: Event) -> str:
        return f"{timezone.localtime(event.timestamp):%Y-%m-%d %H:%M}"

    def memory(self, event: Event) -> str:
        return render_to_string("memem/parts/event_title.html", {"event": event})

    def changed(self, event: Event) -> str:
        return ", ".join(map(_label, _shown_fields(event)))

    def part_of(self, event: Event) -> str:
        return f"{event.label} (taken back)".lstrip() if event.undone_by else event.label


class LedgerAdmin(ListAdmin):
    heading = "Cost"
    change_list_template = "memem/ledger.html"
    list_display = ["when", "purpose", "project", "outcome", "input_tokens", "output_tokens", "cost", "took", "error"]
    list_display_links = None
    list_filter = ["purpose", "outcome", "started", ProjectFilter]
    ordering = ["-started"]

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        tokens = Sum("input_tokens") + Sum("output_tokens")
        totals = (
            dashboard.recent_calls().values("purpose").annotate(calls=Count("pk"), tokens=tokens, cost=Sum("cost_usd"))
        )
        return {"calls": dashboard.calls_chart(), "totals": totals.order_by("-calls")}

    @admin.display(ordering="started")
    def when(self, call: ModelCall) -> str:
        return f"{timezone.localtime(call.started):%Y-%m-%d %H:%M}"

    @admin.display(description="Reported cost", ordering="cost_usd")
    def cost(self, call: ModelCall) -> str:
        return f"${call.cost_usd:.4f}"

    @admin.display(ordering="seconds")
    def took(self, call: ModelCall) -> str:
        return f"{call.seconds:.1f} s"


@require_POST
def undo(request: HttpRequest) -> HttpResponse:
    change = request.POST.get("change", "")
    try:
        undone = undo_change_set(change, force="anyway" in request.POST)
    except ChangedSinceError as error:
        messages.warning(request, f"{error.summary} Nothing has changed yet.", extra_tags=change)
        return back(request)
    messages.add_message(request, messages.SUCCESS if undone.did_something else messages.WARNING, undone.message)
    if undone.skipped:
        messages.warning(request, " ".join(undone.skipped[:5]))
    return back(request)


def differences(event: Event) -> dict[str, list[tuple[str, str]]]:
    """For each field that changed, its words in runs marked "same", "del" or "ins"."""
    before, after = event.before or {}, event.after or {}
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for key in _shown_fields(event) if before and after else ["content"]:
        old, new = _WORD.findall(_as_text(before.get(key))), _WORD.findall(_as_text(after.get(key)))
        if len(old) + len(new) > _MAX_WORDS:
            old, new = ["".join(old)], ["".join(new)]
        for op, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
            was, now = "".join(old[a:b]), "".join(new[c:d])
            found[_label(key)] += [("same", was)] if op == "equal" else [("del", was), ("ins", now)]
    return dict(found)


def _shown_fields(event: Event) -> list[str]:
    changed = set(changed_fields(event))
    return sorted(changed - _BOOKKEEPING if event.memory_id else changed & _STEP_FIELDS)


def _label(key: str) -> str:
    return _LABELS.get(key, key.replace("_", " "))


def _as_text(value: object) -> str:
    """Return a stored value as a person would write it."""
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(yesno(value) if isinstance(value, bool) else value or "")
