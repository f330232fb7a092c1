"""Use counts. A recall over MCP or a citation by Claude counts; being injected or searched for does not."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from memories.models import Match, Usage, WorkDay


@transaction.atomic
def count_uses(ids: Iterable[str]) -> None:
    wanted = set(ids)
    Usage.objects.bulk_create([Usage(memory_id=id) for id in wanted], ignore_conflicts=True)
    Usage.objects.filter(memory_id__in=wanted).update(count=F("count") + 1, last_used=timezone.now())


def note_matches(ids: Iterable[str]) -> None:
    """These memories fitted something today, whether or not they were given."""
    matches = [Match(id, timezone.localdate()) for id in set(ids)]
    Match.objects.bulk_create(matches, update_conflicts=True, unique_fields=["memory_id"], update_fields=["day"])


def note_work(project: str) -> None:
    """Recall ran in this project today. Only such days count against a memory that does not match."""
    WorkDay.objects.bulk_create([WorkDay(project_id=project, day=timezone.localdate())], ignore_conflicts=True)
