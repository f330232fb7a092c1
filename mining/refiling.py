"""Sessions follow their project when it is renamed or merged."""

from typing import Any

from django.template.defaultfilters import pluralize

from memories import projects
from memories.errors import NotFoundError
from memories.models import Project
from memories.note import folded
from memories.storage.audit import ChangeSet
from memories.storage.renaming import Plan
from mining.models import Message, Session


def preview(plan: Plan) -> list[str]:
    """What a rename would do, in sentences. Raises if there is no such project."""
    sessions = Session.objects.filter(project=plan.old).count()
    is_known = plan.remotes or projects.checkouts(plan.old) or plan.old in projects.excluded()
    if not (plan.memories or sessions or is_known):
        raise NotFoundError(f"There is no project called {plan.old}.")
    if plan.is_merge:
        there = f"{plan.memories_there:,} memor{pluralize(plan.memories_there, 'y,ies')}"
        lines = [f"Merge {plan.old} into {plan.new}, which has {there}."]
    else:
        lines = [f"Rename {plan.old} to {plan.new}."]
    memories = f"{plan.memories:,} memor{pluralize(plan.memories, 'y,ies')}"
    lines.append(f"{memories} and {sessions:,} session{pluralize(sessions)} move, with your own text in its playbook.")
    if plan.remotes:
        lines.append(f"Work in {', '.join(plan.remotes)} counts for {plan.new}, on every machine.")
    if plan.excluded:
        lines.append(f"All of {plan.new} is then excluded, because an exclusion is never lifted by a rename.")
    return lines


def move(old: str, new: str, memo: dict[str, Any], **signal: Any) -> None:
    names = [name for name in _names() if folded(name) == folded(old)]
    sessions, turns = Session.objects.filter(project__in=names), Message.objects.filter(project__in=names)
    memo["sessions"] = list(sessions.values_list("id", flat=True))
    memo["turns"] = list(turns.values_list("pk", flat=True))
    Project.objects.register([new])
    sessions.update(project=new)
    turns.update(project=new)


def move_back(old: str, new: str, was_merge: bool, memo: dict[str, Any], **signal: Any) -> None:
    sessions, turns = Session.objects.filter(project=new), Message.objects.filter(project=new)
    if was_merge:
        sessions, turns = sessions.filter(id__in=memo.get("sessions", [])), turns.filter(pk__in=memo.get("turns", []))
    sessions.update(project=old)
    turns.update(project=old)


def follow_other_machines(changes: ChangeSet, **signal: Any) -> None:
    if changes.read_vault:
        for name in Session.objects.exclude(project="").values_list("project", flat=True).distinct():
            if projects.canonical(name) != name:
                move(name, projects.canonical(name), {})


def _names() -> set[str]:
    return {name for model in (Session, Message) for name in model.objects.values_list("project", flat=True).distinct()}
