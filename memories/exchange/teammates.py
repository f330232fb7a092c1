"""`share`: choosing the repository in which notes become teammates' rules, and reporting outdated copies."""

from collections.abc import Sequence
from pathlib import Path

from memories import projects, queries
from memories.curation import rule_files
from memories.curation.review import propose
from memories.curation.rule_files import SharePlan
from memories.errors import MememError
from memories.models import Memory, Proposal, ProposalKind
from memories.notes.note import GENERAL
from memories.projects import scope_of, store


def destinations(memories: Sequence[Memory]) -> list[Path]:
    """Return the checkouts that these notes may be shared into, main ones first."""
    project = _project_of(memories)
    if project == GENERAL:
        roots = [Path(root) for root in store.current().checkouts if Path(root, ".git").exists()]
    else:
        roots = projects.checkouts(project)
    return sorted(roots, key=lambda root: not (root / ".git").is_dir())


def destination(memories: Sequence[Memory], folder: Path) -> Path:
    """Return the checkout that the folder is in, if it is the notes' project, or else that project's only clone."""
    project, here = _project_of(memories), scope_of(str(folder))
    if folder.is_dir() and (here.project == project or (project == GENERAL and here.in_repository)):
        return here.root
    clones = [root for root in destinations(memories) if (root / ".git").is_dir()]
    if len(clones) == 1 and project != GENERAL:
        return clones[0]
    wanted = "a repository" if project == GENERAL else f"a checkout of {project}"
    raise MememError(f"{folder} is not {wanted}. Run this there, or give it with --folder.")


def removal(ids: Sequence[str], folder: Path) -> SharePlan:
    """Plan taking notes out of the folder's checkout, or else of the only one that has them. They may be deleted."""
    here = scope_of(str(folder)).root
    copies = [*rule_files.copies_in(here), *rule_files.all_copies()]
    whole_ids = []
    for id in ids:
        copied = {copy.id for copy in copies if copy.id[: max(8, len(id))] == id}
        whole_ids.append(copied.pop() if len(copied) == 1 else queries.get_memory(id).id)
    roots = {copy.root for copy in copies if any(map(copy.stands_for, whole_ids))}
    if here in roots or not roots:
        return rule_files.plan_removal(whole_ids, here)
    if len(roots) > 1:
        raise MememError(f"Copies are in {', '.join(sorted(map(str, roots)))}. Give one with --folder.")
    return rule_files.plan_removal(whole_ids, roots.pop())


def write(plan: SharePlan) -> None:
    rule_files.apply(plan)
    review()


def review() -> None:
    """Say in Review which shared copies are out of date, and stop saying it of those that no longer are."""
    subjects = []
    for outdated in rule_files.outdated_copies():
        file, id = outdated.copy.file, outdated.copy.id[:8]
        if outdated.successor:
            reason = f"{file} has an earlier version. `memem share {outdated.successor.short_id}` shows the difference."
        elif outdated.source:
            reason = f"This no longer holds there, but is still a rule in {file}. Mending takes it out."
        else:
            reason = f"The note {id} was deleted, but is still a rule in {file}. Mending takes it out."
        shown = outdated.successor or outdated.source
        propose(ProposalKind.SHARED_OUTDATED, [shown] if shown else [], reason, subject=outdated.subject)
        subjects.append(outdated.subject)
    open_ones = Proposal.objects.filter(kind=ProposalKind.SHARED_OUTDATED, state=Proposal.State.OPEN)
    for proposal in open_ones.exclude(subject__in=subjects):
        proposal.delete()


def _project_of(memories: Sequence[Memory]) -> str:
    names = sorted({memory.project_id for memory in memories} - {GENERAL})
    if len(names) > 1:
        raise MememError(f"Share the notes of one project at a time; these are of {', '.join(names)}.")
    return names[0] if names else GENERAL
