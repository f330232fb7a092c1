"""The filters of the lists."""

from collections.abc import Iterator
from typing import Any

from django.contrib.admin import SimpleListFilter
from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.http import HttpRequest

from memories.models import Memory, Usage
from memories.notefile.note import Status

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


class ProjectFilter(SimpleListFilter):
    """Offers the projects that the list's rows name."""

    title = parameter_name = "project"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        rows = model_admin.model.objects.exclude(project="").order_by("project")
        return [(name, name) for name in rows.values_list("project", flat=True).distinct()]

    def has_output(self) -> bool:
        return True  # Django ignores the parameter of a filter that has no choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(project=self.value()) if self.value() else queryset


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
