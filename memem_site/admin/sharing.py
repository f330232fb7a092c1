"""Sharing notes with teammates: the diff first, and then the files."""

from pathlib import Path

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse

from memem_site.admin.base import Page
from memories import queries
from memories.curation import rule_files
from memories.errors import MememError
from memories.exchange import teammates
from memories.models import Memory

_TITLE = "Share with teammates"


def page(request: HttpRequest) -> HttpResponse:
    """Show the diff for the choices on screen. The Write button writes only if that is the diff that was shown."""
    ids = request.GET.get("ids", "")
    memories = [queries.get_memory(id) for id in ids.split(",")]
    roots = _roots(memories)
    chosen = request.GET.dict() | request.POST.dict()
    root = next((each for each in roots if str(each) == chosen.get("root")), roots[0])
    to = chosen.get("to", "rules")
    choices = {"ids": ids, "root": root, "to": to}
    if request.method == "POST" and "shown" not in chosen:
        return redirect(reverse("admin:share", query={"ids": ids, "root": str(root), "to": to}))
    try:
        if to == "nowhere":
            plan = rule_files.plan_removal([each.id for each in memories], root)
        else:
            plan = rule_files.plan(memories, root, in_agents_md=to == "agents")
    except MememError as error:  # another choice may do
        return Page(request, "share", _TITLE, roots=roots, refusal=str(error), **choices)
    if request.POST.get("shown") == plan.mark:
        teammates.write(plan)
        count = len(plan.edits)
        messages.success(request, f"Changed {count} file{pluralize(count)} in {root}. Nothing is committed.")
        return redirect("admin:memories_memory_changelist")
    if request.method == "POST":
        messages.warning(request, "The choices, notes or files changed, so nothing was written. This is the new diff.")
    lines = [(_kind(line), line) for line in plan.diff.splitlines() if not line.startswith(("--- a/", "@@"))]
    return Page(request, "share", _TITLE, roots=roots, lines=lines, shown=plan.mark, **choices)


def _roots(memories: list[Memory]) -> list[Path]:
    """Return the checkouts to choose from. Those with an outdated copy of one of the notes come first."""
    outdated = [each.copy.root for each in rule_files.outdated_copies() if each.successor in memories]
    roots = list(dict.fromkeys([*outdated, *teammates.destinations(memories)]))
    if not roots:
        raise MememError("memem knows no checkout to share these into. Run `memem share` in the repository.")
    return roots


def _kind(line: str) -> str:
    if line.startswith("+++ b/"):
        return "file"
    return {"+": "added", "-": "removed"}.get(line[:1], "")
