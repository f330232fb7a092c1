"""The pages that memem keeps in the vault: _index.md and the playbooks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from memories import queries
from memories.errors import ConflictError, MememError
from memories.generated import playbooks
from memories.models import Memory, Playbook
from memories.storage import trash, vault
from memories.system import state
from memories.system.files import write_atomically

logger = logging.getLogger(__name__)

INDEX_PER_PROJECT = 500
INDEX_LINES = 2000


_postponed = ContextVar("postponed", default=False)


@contextmanager
def postponed() -> Iterator[None]:
    """Write the pages once, after many changes."""
    token = _postponed.set(True)
    try:
        yield
    finally:
        _postponed.reset(token)
        refresh()


def refresh() -> None:
    """Rewrite the pages whose memories changed. A page that cannot be written stays due."""
    due = Playbook.objects.filter(outdated=True)
    if _postponed.get() or not due.exists() or not vault.is_available():
        return
    with state.lock("vault"):
        written = [project for project in due.values_list("project", flat=True) if _write_playbook(project)]
        try:
            _replace(vault.file("_index.md"), _index())
        except OSError as error:
            logger.warning("_index.md cannot be written: %s", error.strerror)
        Playbook.objects.filter(project__in=written).update(outdated=False)


def move_playbook(old: str, new: str) -> None:
    """Carry the user's own text over to the playbook of a project's new name."""
    with state.lock("vault"), vault.writing():
        try:
            own = "".join(playbooks.around(playbooks.read(old))).replace(playbooks.MY_NOTES, "").strip()
            page = playbooks.compose(new, playbooks.read(new))
        except ValueError as error:
            raise MememError(f"The playbooks were left as they are: {error}") from None
        _replace(playbooks.file_for(new), f"{page}\n{own}\n" if own else page)
        if playbooks.file_for(old).exists() and not playbooks.file_for(old).samefile(playbooks.file_for(new)):
            trash.put(f"playbooks/{playbooks.file_for(old).name}")
        Playbook.objects.filter(project=old).delete()
    refresh()


def _write_playbook(project: str) -> bool:
    file = playbooks.file_for(project)
    try:
        page = playbooks.read(project)
        if page or Memory.objects.active().filter(project=project).exists():
            _replace(file, playbooks.compose(project, page), project=project, was=page)
    except ConflictError:
        return False
    except (OSError, ValueError) as error:
        logger.warning("%s cannot be rewritten: %s", file, error)
    return True


def _replace(file: Path, text: str, *, project: str | None = None, was: str = "") -> None:
    def check_unchanged() -> None:
        if project and playbooks.read(project) != was:
            raise ConflictError(f"{file} is being edited")

    if text != was:
        file.parent.mkdir(exist_ok=True)
        if was and b"\r\n" in file.read_bytes():
            text = text.replace("\n", "\r\n")
        write_atomically(file, text.encode(), check=check_unchanged)


def _index() -> str:
    counts = queries.active_by_project()
    each = max(10, min(INDEX_PER_PROJECT, INDEX_LINES // max(len(counts), 1)))
    lines = ["# memem index", "", f"{sum(counts.values()):,} active memories. memem rewrites this page."]
    for project, count in counts.items():
        memories = Memory.objects.active().filter(project=project).order_by("-importance", "-updated")
        lines += ["", f"## {playbooks.one_line(project)} ({count:,})", ""]
        lines += [f"- {playbooks.link(memory)}" for memory in memories.only("path", "title")[:each]]
        lines += [f"- … and {count - each:,} more"] * (count > each)
    return "\n".join(lines) + "\n"
