"""Sharing notes with teammates: the diff first, and then the files."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from memem_site.admin.base import Page
from memories import queries
from memories.errors import ConflictError, MememError
from memories.exchange import teammates


def page(request: HttpRequest) -> HttpResponse:
    """The choices are in the query string, so that the form that writes repeats exactly what was shown."""
    ids = request.GET.get("ids", "")
    memories = [queries.get_memory(id) for id in ids.split(",")]
    roots = teammates.destinations(memories)
    if not roots:
        raise MememError("memem knows no checkout to share these into. Run `memem share` in the repository.")
    root = next((each for each in roots if str(each) == request.GET.get("root")), roots[0])
    in_agents_md = request.GET.get("to") == "agents"
    plan = teammates.plan(memories, root, in_agents_md=in_agents_md)
    if request.method == "POST":
        if request.POST.get("shown") != plan.mark:
            raise ConflictError("The notes or the files changed after the diff was shown, so nothing was written.")
        teammates.write(plan)
        count = len(plan.edits)
        messages.success(request, f"Changed {count} file{pluralize(count)} in {root}. Nothing is committed.")
        return redirect("admin:memories_memory_changelist")
    lines = [(_kind(line), line) for line in plan.diff.splitlines() if not line.startswith(("--- a/", "@@"))]
    choices = {"ids": ids, "roots": roots, "root": root, "in_agents_md": in_agents_md}
    return Page(request, "share", "Share with teammates", lines=lines, shown=plan.mark, **choices)


def _kind(line: str) -> str:
    if line.startswith("+++ b/"):
        return "file"
    return {"+": "added", "-": "removed"}.get(line[:1], "")
