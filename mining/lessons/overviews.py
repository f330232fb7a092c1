"""Having the model write the overview of a project's playbook, once enough of its main notes are new."""

from django.db.models import QuerySet
from pydantic import BaseModel

from memories import projects, queries
from memories.generated import pages, playbooks
from memories.models import Memory, Playbook
from memories.safety.injection import steering
from memories.safety.redaction import clean
from mining.lessons import batches
from mining.llm import gateway
from mining.llm.gateway import Origin
from mining.models import Purpose

PLAYBOOK_NOTES = 60
PLAYBOOK_CHANGES = 8  # so many of those must be new before the overview is written again
_MOST_STATEMENTS = 10


class Statement(BaseModel):
    text: str
    sources: list[int]


class Overview(BaseModel):
    statements: list[Statement]


def next_outgrown() -> str:
    """A project whose overview no longer reflects its memories."""
    seen = dict(Playbook.objects.values_list("project", "refined_from"))
    for project, count in queries.active_by_project().items():
        if count < PLAYBOOK_CHANGES or projects.is_project_excluded(project):
            continue
        # Another machine may have paid for a newer overview, which then came with the playbook's page.
        if _has_outgrown(project, seen.get(project, [])) and _has_outgrown(project, playbooks.adopt_overview(project)):
            return project
    return ""


def write() -> None:
    project = next_outgrown()
    if not project:
        return
    main = list(_main_notes(project))
    shown = batches.first_of(main, PLAYBOOK_NOTES)
    data = {"project": project, "notes": batches.numbered(shown)}
    reply = gateway.ask(Purpose.PLAYBOOK, data, Overview, origin=Origin([project]))
    by_number = dict(enumerate(shown, 1))
    overview = []
    for statement in reply.statements[:_MOST_STATEMENTS]:
        sources = [by_number[number] for number in statement.sources if number in by_number]
        if sources and len(sources) == len(statement.sources) and not steering(statement.text):
            overview.append({"text": clean(statement.text), "sources": {each.id: each.fingerprint for each in sources}})
    seen = [memory.fingerprint for memory in main]
    Playbook.objects.update_or_create(
        project_id=project, defaults={"overview": overview, "refined_from": seen, "outdated": True}
    )
    pages.refresh()  # no note has changed, so the write path does not know


def _has_outgrown(project: str, seen: list[str]) -> bool:
    now = set(_main_notes(project).values_list("fingerprint", flat=True))
    return len(now.difference(seen)) >= PLAYBOOK_CHANGES


def _main_notes(project: str) -> QuerySet[Memory]:
    """An overview is given on every branch, so it leaves out what holds on only one."""
    notes = Memory.objects.active().filter(project=project, only_on_branch="")
    return notes.order_by("-importance", "-updated")[:PLAYBOOK_NOTES]
