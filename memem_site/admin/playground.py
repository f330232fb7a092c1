"""Trying a prompt, a file, a command or an error against the hooks' own code, beside what sessions were given."""

from django.http import HttpRequest, HttpResponse

from hooks.agents.claude_code import own_words
from memem_site.admin.base import Page, query_of
from memories import queries
from memories.notes.note import GENERAL
from memories.search import semantic
from recall import gate, ranking
from recall.events.preview import Moment, Preview, preview
from recall.models import Delivery, Trigger

_STARTS = (Trigger.START, Trigger.LATE_START, Trigger.RESET)


def page(request: HttpRequest) -> HttpResponse:
    query = query_of(request)
    moment = Moment(request.GET["moment"]) if request.GET.get("moment") in Moment.values else Moment.PROMPT
    names = queries.active_by_project()
    found = None
    if query.prompt or moment == Moment.START:
        found = _preview(moment, query.prompt, query.project, list(names))
    return Page(
        request,
        "playground",
        "Recall playground",
        prompt=query.prompt,
        moment=moment,
        moments=Moment.choices,
        project=query.project,
        projects=names,
        preview=found,
        search=semantic.describe(serving=True),
        signals=gate.SIGNALS,
        deliveries=Delivery.objects.exclude(text="", trigger__in=_STARTS).order_by("-pk")[:15],
    )


def _preview(moment: Moment, text: str, project: str | None, names: list[str]) -> Preview:
    """A hook always runs in some project. With none chosen, it is the first in which the hook would speak."""
    if moment in (Moment.PROMPT, Moment.LATER):
        text = own_words(text)
        names = list(dict.fromkeys(each.memory.project_id for each in ranking.recall(text, None)))
    if project:
        names = [project]
    previews = []
    for name in names or [GENERAL]:
        previews.append(found := preview(moment, text, name))
        if found.answer.context or found.answer.refusal:
            return found
    return previews[0]
