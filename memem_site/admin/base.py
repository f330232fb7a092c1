"""What the admin's pages share."""

from typing import Annotated, Any

from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.http import url_has_allowed_host_and_scheme
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from hooks.api import storable
from memories import projects
from memories.errors import NotFoundError
from memories.services import ActionResult
from recall.transcripts import Day

_MOST_MESSAGES = 5

Number = Annotated[int, Field(ge=0, lt=2**63)]


class PageQuery(BaseModel):
    """What our pages take from their address."""

    project: Annotated[str, AfterValidator(projects.canonical)] | None = None
    q: str = ""
    prompt: str = ""
    since: Day | None = None
    ids: str = ""  # of memories, separated by commas
    about: Number = 0  # a memory's key
    at: Number = 0  # a turn
    skip: Number = 0
    rows: Number = 20


def query_of(request: HttpRequest) -> PageQuery:
    """Read the address. A value that cannot be read is named in a message and left out, so that the rest stays."""
    given = {name: storable(value.strip()) for name, value in request.GET.dict().items() if value.strip()}
    try:
        return PageQuery.model_validate(given)
    except ValidationError as error:
        for each in error.errors():
            name = str(each["loc"][0])
            messages.error(request, f"“{name}” was left out: {each['msg'].removeprefix('Value error, ')}.")
            given.pop(name, None)
        return PageQuery.model_validate(given)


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
    """Show what an action did. The page puts an Undo button into a message whose extra tag is a change set."""
    level = messages.SUCCESS if outcome.change else messages.WARNING
    messages.add_message(request, level, outcome.message, extra_tags=outcome.change)
    for warning in outcome.warnings[:_MOST_MESSAGES]:
        messages.warning(request, warning)
    for failure in outcome.failures[:_MOST_MESSAGES]:
        messages.error(request, failure)


def back(request: HttpRequest) -> HttpResponse:
    came_from = request.headers.get("Referer", "")
    ours = url_has_allowed_host_and_scheme(came_from, {request.get_host()})
    return redirect(came_from if ours else "admin:index")
