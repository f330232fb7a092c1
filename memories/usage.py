"""Use counts. A recall over MCP or a citation by Claude counts; being injected or searched for does not."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from memories.models import Usage


@transaction.atomic
def count_uses(ids: Iterable[str]) -> None:
    wanted = set(ids)
    Usage.objects.bulk_create([Usage(memory_id=id) for id in wanted], ignore_conflicts=True)
    Usage.objects.filter(memory_id__in=wanted).update(count=F("count") + 1, last_used=timezone.now())
