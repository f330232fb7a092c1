"""The list of memories, with search by the real ranking, its bulk actions, and the pages on which they ask."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin import SimpleListFilter
from django.contrib.admin.helpers import ActionForm
from django.db import connection
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.expressions import RawSQL
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse

from memem_site.admin import memory_page
from memem_site.admin.base import ListAdmin, Page, ProjectFilter, query_of, report
from memem_site.operations import erasing
from memem_site.templatetags.memem import page_of
from memories import queries, services
from memories.curation import rule_files
from memories.errors import MememError
from memories.models import Memory, Usage
from memories.notes import values
from memories.notes.note import Status
from recall import ranking

Memories = QuerySet[Memory]
_TAGS = "FROM memories_memory AS m, json_each(m.tags) AS tag"


class StatusFilter(SimpleListFilter):
    """Active ones unless others are asked for."""

    title = parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(Status.HELD, "Held"), (Status.DEPRECATED, "Deprecated"), ("all", "All")]

    def choices(self, changelist: Any) -> Iterator[Any]:
        default, *others = super().choices(changelist)
        yield from [{**default, "display": "Active"}, *others]

    def queryset(self, request: HttpRequest, queryset: Memories) -> Memories:
        return queryset if self.value() == "all" else queryset.filter(status=self.value() or Status.ACTIVE)


class TagFilter(SimpleListFilter):
    title = parameter_name = "tag"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT tag.value {_TAGS} WHERE tag.value != m.project GROUP BY 1 ORDER BY count(*) DESC LIMIT 15"
            )
            tags = {tag for (tag,) in cursor.fetchall()} | {self.value() or ""}
        return [(tag, tag) for tag in sorted(tags) if tag]

    def queryset(self, request: HttpRequest, queryset: Memories) -> Memories:
        tagged = RawSQL(f"SELECT m.key {_TAGS} WHERE tag.value = %s", [self.value()])
        return queryset.filter(key__in=tagged) if self.value() else queryset


class AttentionFilter(SimpleListFilter):
    title = parameter_name = "attention"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("outdated", "Possibly outdated"), ("unused", "Never used")]

    def queryset(self, request: HttpRequest, queryset: Memories) -> Memories:
        if self.value() == "outdated":
            return queryset.filter(has_paths=True).exclude(missing_paths=[])
        return queryset.exclude(id__in=Usage.objects.values("memory_id")) if self.value() else queryset


class ValueActionForm(ActionForm):
    value = forms.CharField(label="", required=False, widget=forms.TextInput({"placeholder": "project or tags"}))


def _action(name: str, label: str, service: Callable[[list[Memory]], services.ActionResult]) -> Callable[..., None]:
    """Make a bulk action of a service that needs only the memories."""

    @admin.action(description=label)
    def act(model_admin: ListAdmin, request: HttpRequest, memories: Memories) -> None:
        report(request, service(list(memories)))

    act.__name__ = name
    return act


class MemoryAdmin(ListAdmin):
    heading = "Memories"
    change_list_template = "memem/memories.html"
    list_display = ["summary", "project", "kind", "importance", "uses", "day"]
    list_display_links = None
    list_filter = [StatusFilter, AttentionFilter, ProjectFilter, "kind", "source_type", "importance", TagFilter]
    ordering = ["-updated", "-key"]
    search_fields = ["title"]  # only turns the box on
    action_form = ValueActionForm
    actions = [
        _action("deprecate", "Deprecate", services.deprecate_memories),
        _action("restore", "Restore", services.restore_memories),
        _action("pin", "Pin", services.pin_memories),
        _action("unpin", "Unpin", partial(services.pin_memories, on=False)),
        _action("guard", "Turn the guard on", services.guard_memories),
        _action("unguard", "Turn the guard off", partial(services.guard_memories, on=False)),
        "move",
        "tag",
        "merge",
        "share",
        _action("delete", "Move to the vault's trash", services.delete_memories),
        "erase",
    ]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        return memory_page.add(request)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if "content" in request.POST and not self.get_object(request, object_id):
            return memory_page.add(request, is_rescue=True)
        return memory_page.show(request, self.row(request, object_id))

    def get_queryset(self, request: HttpRequest) -> Memories:
        return Memory.objects.annotate(
            use_count=Subquery(Usage.objects.filter(memory_id=OuterRef("id")).values("count"))
        )

    def get_search_results(self, request: HttpRequest, queryset: Memories, search_term: str) -> tuple[Memories, bool]:
        if not search_term.strip():
            return queryset, False
        found = ranking.search(search_term, queryset)
        return found.order_by(*queryset.query.order_by) if "o" in request.GET else found, False

    @admin.display(description="Memory", ordering="title")
    def summary(self, memory: Memory) -> str:
        return render_to_string("memem/parts/summary.html", {"memory": memory})

    @admin.display(ordering="use_count")
    def uses(self, memory: Memory) -> int:
        return getattr(memory, "use_count", None) or 0

    @admin.display(description="Updated", ordering="updated")
    def day(self, memory: Memory) -> str:
        return str(memory.updated) if memory.dated else "no date"

    @admin.action(description="Move to project…")
    def move(self, request: HttpRequest, memories: Memories) -> None:
        report(request, services.move_memories(list(memories), _value(request, "the project")))

    @admin.action(description="Add tags…")
    def tag(self, request: HttpRequest, memories: Memories) -> None:
        report(request, services.tag_memories(list(memories), values.items(_value(request, "the tags"))))

    @admin.action(description="Merge into one")
    def merge(self, request: HttpRequest, memories: Memories) -> HttpResponse:
        outcome = services.merge_memories(list(memories))
        report(request, outcome)
        return redirect(page_of(queries.get_memory(outcome.changed[0])))

    @admin.action(description="Share with teammates…")
    def share(self, request: HttpRequest, memories: Memories) -> HttpResponse:
        return redirect(reverse("admin:share", query={"ids": ",".join(memories.values_list("id", flat=True))}))

    @admin.action(description="Erase for good…")
    def erase(self, request: HttpRequest, memories: Memories) -> HttpResponse:
        return redirect(reverse("admin:erase", query={"ids": ",".join(memories.values_list("id", flat=True))}))


def _value(request: HttpRequest, what: str) -> str:
    if not (value := request.POST.get("value", "").strip()):
        raise MememError(f"Type {what} in the box beside the action.")
    return value


def erase(request: HttpRequest) -> HttpResponse:
    """Show what will go for good, and then erase it."""
    titles = erasing.find_memories(query_of(request).ids.split(","))
    if request.method != "POST":
        return Page(request, "erase", "Erase for good", titles=titles)
    if set(request.POST.getlist("shown")) != set(titles):
        raise MememError("The notes changed after they were shown, so nothing was erased.")
    outcome = erasing.erase(list(titles))
    messages.success(request, outcome.message)
    for warning in outcome.warnings:
        messages.warning(request, warning)
    return redirect("admin:memories_memory_changelist")


def share(request: HttpRequest) -> HttpResponse:
    """Show the diff for the choices on screen. The Write button writes only if that is the diff that was shown."""
    ids = query_of(request).ids
    memories = list(map(queries.get_memory, ids.split(",")))
    outdated = [each.copy.root for each in rule_files.outdated_copies() if each.successor in memories]
    roots = list(dict.fromkeys([*outdated, *rule_files.destinations(memories)]))
    if not roots:
        raise MememError("memem knows no checkout to share these into. Run `memem share` in the repository.")
    chosen = request.GET.dict() | request.POST.dict()
    root, to = Path(chosen.get("root", "")), chosen.get("to", "rules")
    if root not in roots:
        root = roots[0]
    if request.method == "POST" and "shown" not in chosen:
        return redirect(reverse("admin:share", query={"ids": ids, "root": str(root), "to": to}))
    page = partial(Page, request, "share", "Share with teammates", roots=roots, root=root, to=to)
    try:
        if to == "nowhere":
            plan = rule_files.plan_removal([each.id for each in memories], root)
        else:
            plan = rule_files.plan(memories, root, in_agents_md=to == "agents")
    except MememError as error:  # another choice may do
        return page(refusal=str(error))
    if request.POST.get("shown") == plan.mark:
        rule_files.write(plan)
        count = len(plan.edits)
        messages.success(request, f"Changed {count} file{pluralize(count)} in {root}. Nothing is committed.")
        return redirect("admin:memories_memory_changelist")
    if request.method == "POST":
        messages.warning(request, "The choices, notes or files changed, so nothing was written. This is the new diff.")
    return page(diff=plan.diff, shown=plan.mark)
