"""The model's overview of a project. It travels in the playbook as a comment, so that no other machine pays again."""

import re
from collections.abc import Collection

from pydantic import BaseModel, ValidationError

from memories.models import Memory, Playbook
from memories.safety.injection import steering
from memories.safety.redaction import clean

COMMENT = re.compile(r"(?m)^<!-- overview (\{.*\}) -->$")


class Statement(BaseModel):
    text: str
    sources: dict[str, str]  # the fingerprint of each note that it rests on, by id


class Overview(BaseModel):
    statements: list[Statement] = []
    seen: list[str] = []  # fingerprints of the notes that the model was shown


def current(project: str) -> Overview:
    """Without the statements whose sources have since been changed or retired."""
    stored = _stored(project)
    ids = {id for each in stored.statements for id in each.sources}
    live = set(Memory.objects.active().filter(project=project, id__in=ids).values_list("id", "fingerprint"))
    statements = [each for each in stored.statements if live.issuperset(each.sources.items())]
    return Overview(statements=statements, seen=stored.seen)


def as_comment(project: str) -> str:
    overview = current(project)
    if not overview.seen:
        return ""
    data = overview.model_dump_json().replace("<", r"\u003c").replace(">", r"\u003e")  # or a text could end it
    return f"<!-- overview {data} -->"


def adopt(project: str, page: str) -> None:
    """Keep whichever overview, ours or one in the page, was written from most of the project's present notes."""
    ours = _stored(project)
    others = [each for each in _in_page(page) if each.seen != ours.seen]
    if not others:
        return
    active = Memory.objects.active().filter(project=project)
    # A tie goes by the fingerprints, so that every machine chooses the same.
    best = max([ours, *others], key=lambda each: (active.filter(fingerprint__in=each.seen).count(), each.seen))
    if best is not ours:
        _store(project, best)


def carry_over(old: str, new: str) -> None:
    """After a rename. A project that was merged into keeps its own."""
    if _stored(old).seen and not _stored(new).seen:
        _store(new, _stored(old))


def forget(ids: Collection[str]) -> None:
    """Drop what the model wrote from these notes, since it may repeat their text."""
    for project in Playbook.objects.values_list("project", flat=True):
        overview = _stored(project)
        kept = [each for each in overview.statements if each.sources.keys().isdisjoint(ids)]
        if kept != overview.statements:
            _store(project, Overview(statements=kept, seen=overview.seen))


def _in_page(page: str) -> list[Overview]:
    """Anyone can edit the page, so its statements are screened as the model's were."""
    found = []
    for data in COMMENT.findall(page):
        try:
            overview = Overview.model_validate_json(data)
        except ValidationError:
            continue
        statements = [each for each in overview.statements if each.sources and not steering(each.text)]
        cleaned = [Statement(text=clean(each.text), sources=each.sources) for each in statements]
        found.append(Overview(statements=cleaned[:10], seen=overview.seen[:200]))
    return found


def _stored(project: str) -> Overview:
    row = Playbook.objects.filter(project=project).first()
    return Overview(statements=row.overview, seen=row.refined_from) if row else Overview()


def _store(project: str, overview: Overview) -> None:
    statements = [each.model_dump() for each in overview.statements]
    defaults = {"overview": statements, "refined_from": overview.seen, "outdated": True}
    Playbook.objects.update_or_create(project_id=project, defaults=defaults)
