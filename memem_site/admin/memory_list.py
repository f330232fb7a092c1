"""The list of memories: search by the real ranking, and the bulk actions."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm
from django.db.models import Case, OuterRef, Subquery, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string

from memem_site.admin import memory_page
from memem_site.admin.base import ListAdmin
from memem_site.admin.filters import AttentionFilter, Memories, StatusFilter, TagFilter
from memem_site.templatetags.memem import page_of
from memories import services
from memories.errors import MememError
from memories.generated import pages
from memories.models import Memory, Usage
from memories.notefile import values
from recall import ranking


class ValueActionForm(ActionForm):
    value = forms.CharField(label="", required=False, widget=forms.TextInput({"placeholder": "project or tags"}))


class MemoryAdmin(ListAdmin):
    heading = "Memories"
    change_list_template = "memem/memories.html"
    list_display = ["summary", "project", "kind", "importance", "uses", "day"]
    list_display_links = None
    list_filter = [StatusFilter, AttentionFilter, "project", "kind", "source_type", "importance", TagFilter]
    ordering = ["-updated", "-key"]
    search_fields = ["title"]  # only turns the box on
    action_form = ValueActionForm
    actions = ["deprecate", "restore", "move", "tag", "merge", "delete"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        return memory_page.add(request)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if "content" in request.POST and not self.get_object(request, object_id):
            return memory_page.rescue(request)
        return memory_page.show(request, self.row(request, object_id))

    def get_queryset(self, request: HttpRequest) -> Memories:
        return Memory.objects.annotate(
            use_count=Subquery(Usage.objects.filter(memory_id=OuterRef("id")).values("count"))
        )

    def get_search_results(self, request: HttpRequest, queryset: Memories, search_term: str) -> tuple[Memories, bool]:
        if not search_term.strip():
            return queryset, False
        ranked = ranking.recall(search_term, request.GET.get("project"), limit=100, retired="status" in request.GET)
        keys = [*Memory.objects.named([search_term.strip()]).values_list("key", flat=True)[:5]]
        keys += [each.memory.key for each in ranked]
        found = queryset.filter(key__in=keys)
        best_first = Case(*(When(key=key, then=place) for place, key in enumerate(keys)))
        return found.order_by(best_first) if keys and "o" not in request.GET else found, False

    @admin.display(description="Memory", ordering="title")
    def summary(self, memory: Memory) -> str:
        return render_to_string("memem/parts/summary.html", {"memory": memory})

    @admin.display(ordering="use_count")
    def uses(self, memory: Memory) -> int:
        return getattr(memory, "use_count", None) or 0

    @admin.display(description="Updated", ordering="updated")
    def day(self, memory: Memory) -> str:
        return str(memory.updated)

    @admin.action(description="Deprecate")
    def deprecate(self, request: HttpRequest, memories: Memories) -> None:
        _apply(request, memories, "Deprecated", services.deprecate_memory)

    @admin.action(description="Restore")
    def restore(self, request: HttpRequest, memories: Memories) -> None:
        _apply(request, memories, "Restored", services.restore_memory)

    @admin.action(description="Move to project…")
    def move(self, request: HttpRequest, memories: Memories) -> None:
        project = _value(request, "the project")
        _apply(request, memories, "Moved", lambda each: services.edit_memory(each, project=project))

    @admin.action(description="Add tags…")
    def tag(self, request: HttpRequest, memories: Memories) -> None:
        tags = values.items(_value(request, "the tags"))
        _apply(request, memories, "Tagged", lambda each: services.tag_memory(each, tags))

    @admin.action(description="Merge into one")
    def merge(self, request: HttpRequest, memories: Memories) -> HttpResponse:
        merged = services.merge_memories(list(memories))
        messages.success(request, "Merged. The parts are deprecated and point here; you may want to tidy the text.")
        return redirect(page_of(merged))

    @admin.action(description="Move to the vault's trash")
    def delete(self, request: HttpRequest, memories: Memories) -> None:
        _apply(request, memories, "Moved to the trash", services.delete_memory)


def _apply(request: HttpRequest, memories: Memories, done: str, change: Callable[[Memory], object]) -> None:
    """One note that cannot be changed does not stop the others."""
    count = 0
    with pages.postponed():
        for memory in list(memories):
            try:
                change(memory)
                count += 1
            except MememError as error:
                messages.error(request, str(error))
    if count:
        messages.success(request, f"{done}: {count:,}.")


def _value(request: HttpRequest, what: str) -> str:
    if not (value := request.POST.get("value", "").strip()):
        raise MememError(f"Type {what} in the box beside the action.")
    return value
