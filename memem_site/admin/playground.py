"""Trying a prompt, a file, a command or an error against the hooks' own code, beside what sessions were given."""

import secrets
from urllib.parse import urlencode

from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from hooks.agents.claude_code import own_words
from memem_site.admin.base import Page
from memories import projects, queries
from memories.notes.note import GENERAL
from memories.search import semantic
from memories.system.files import encodable
from recall import gate, ranking
from recall.events.preview import Moment, Preview, preview
from recall.models import Delivery, Trigger

_LONGEST_IN_URL = 2000
_PASTE_SECONDS = 3600
_STARTS = (Trigger.START, Trigger.LATE_START, Trigger.RESET)


def page(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _redirect_to_result(request)
    text = request.GET.get("prompt") or cache.get(f"paste-{request.GET.get('paste', '')[:32]}", "")
    text = encodable(text).replace("\0", "").strip()
    moment = Moment(request.GET["moment"]) if request.GET.get("moment") in Moment.values else Moment.PROMPT
    project = projects.canonical(request.GET["project"]) if request.GET.get("project") else None
    names = queries.active_by_project()
    return Page(
        request,
        "playground",
        "Recall playground",
        prompt=text,
        moment=moment,
        moments=Moment.choices,
        project=project,
        projects=names,
        preview=_preview(moment, text, project, list(names)) if text or moment == Moment.START else None,
        search=semantic.describe(serving=True),
        signals=gate.SIGNALS,
        deliveries=Delivery.objects.exclude(text="", trigger__in=_STARTS).order_by("-pk")[:15],
    )


def _redirect_to_result(request: HttpRequest) -> HttpResponse:
    """So that Back and reloading work. A pasted log would not fit in the address, so it is kept here for a while."""
    query = {name: request.POST.get(name, "") for name in ("prompt", "moment", "project")}
    if len(urlencode(query)) > _LONGEST_IN_URL:
        query["paste"] = secrets.token_hex(16)
        cache.set(f"paste-{query['paste']}", query.pop("prompt"), _PASTE_SECONDS)
    return redirect(f"{request.path}?{urlencode(query)}")


def _preview(moment: Moment, text: str, project: str | None, names: list[str]) -> Preview:
    """A hook always runs in some project. With none chosen, it is the first in which the hook would speak."""
    is_prompt = moment in (Moment.PROMPT, Moment.LATER)
    if is_prompt:
        text = own_words(text)
    if project:
        names = [project]
    elif is_prompt:
        names = list(dict.fromkeys(each.memory.project_id for each in ranking.recall(text, None)))
    previews = []
    for name in names or [GENERAL]:
        previews.append(found := preview(moment, text, name))
        if found.answer.context or found.answer.refusal:
            return found
    return previews[0]
