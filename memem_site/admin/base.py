"""What the admin's pages share."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.http import url_has_allowed_host_and_scheme

from memories.errors import NotFoundError
from memories.services import ActionResult

_MOST_MESSAGES = 5


class Page(TemplateResponse):
    """One of our own pages. The site adds the menu to it."""

    def __init__(self, request: HttpRequest, name: str, title: str, **context: Any) -> None:
        super().__init__(request, f"memem/{name}.html", {"title": title, **context})


class ProjectFilter(admin.SimpleListFilter):
    """Offers the projects that the list's rows name."""

    title = parameter_name = "project"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        rows = model_admin.model.objects.exclude(project="").order_by("project")
        return [(name, name) for name in rows.values_list("project", flat=True).distinct()]

    def has_output(self) -> bool:
        return True  # Django ignores the parameter of a filter that has no choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(project=self.value()) if self.value() else queryset


class ListAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """The stock list, without the stock forms, which would write rows behind the vault's back."""

    heading = ""
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"title": self.heading, **self.list_context(request)})

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        return redirect("../change/")

    delete_view = history_view

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        return {}

    def row(self, request: HttpRequest, key: str) -> Any:
        if not (found := self.get_object(request, unquote(key))):
            raise NotFoundError(f"That {self.opts.verbose_name} is no longer there.")
        return found


def report(request: HttpRequest, outcome: ActionResult) -> None:
    if outcome.change:
        offer_undo(request, outcome.message, outcome.change)
    else:
        messages.warning(request, outcome.message)
    for level, lines in {messages.WARNING: outcome.warnings, messages.ERROR: outcome.failures}.items():
        for line in lines[:_MOST_MESSAGES]:
            messages.add_message(request, level, line)


def offer_undo(request: HttpRequest, text: str, change: str) -> None:
    """The page puts an Undo button into a message whose extra tag is a change set."""
    messages.success(request, text, extra_tags=change)


def back(request: HttpRequest) -> HttpResponse:
    came_from = request.headers.get("Referer", "")
    ours = url_has_allowed_host_and_scheme(came_from, {request.get_host()})
    return redirect(came_from if ours else "admin:index")


def number(text: str | None) -> int:
    """A key from a form or a query string; 0 if it is not one."""
    return int(text) if text and text.isdecimal() and len(text) < 18 else 0
