"""Trying a prompt against the real ranking, beside what sessions were really given."""

from django.http import HttpRequest

from memem_site.admin.base import Page
from memories import queries
from memories.search import semantic
from recall import briefing, gate, ranking
from recall.models import Delivery, Trigger


def page(request: HttpRequest) -> Page:
    given = request.POST or request.GET  # a pasted log would not fit in a URL
    prompt, project = given.get("prompt", "").strip(), given.get("project") or None
    return Page(
        request,
        "playground",
        "Recall playground",
        prompt=prompt,
        project=project,
        projects=queries.active_by_project(),
        ranked=ranking.recall(prompt, project),
        context=briefing.brief(prompt, project, local=True).text,
        search=semantic.describe(serving=True),
        bar=gate.BAR,
        signals=gate.SIGNALS,
        deliveries=Delivery.objects.exclude(text="", trigger__in=[Trigger.START, Trigger.RESET]).order_by("-pk")[:15],
    )
