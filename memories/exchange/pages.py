"""The pages that memem keeps in the vault: _index.md and the playbooks."""

import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from memories import projects, queries
from memories.errors import ConflictError, MememError
from memories.exchange import playbooks
from memories.models import Memory, Playbook, Project
from memories.system import git, state
from memories.system.files import BY_UMASK, stamp_at, write_atomically
from memories.vault import vault_files
from memories.vault.audit import ChangeSet

logger = logging.getLogger(__name__)


INDEX_PER_PROJECT = 500
INDEX_LINES = 2000

has_thread = threading.Event()  # set by the server, whose thread writes what is due


def follow(changes: ChangeSet, **signal: Any) -> None:
    """Rewrite the pages after a change. One that only lacks a new note can wait for the server's thread."""
    if changes.retracted or not has_thread.is_set():
        refresh()


def refresh() -> None:
    """Rewrite the pages whose memories changed, or that a merge did. A page that cannot be written stays due."""
    if not vault_files.is_available() or not _outdated_playbooks():
        return
    if git.is_rebasing(vault_files.root()):  # a changed page would stop it halfway
        return
    with state.lock("vault"):
        written = [project for project in _outdated_playbooks() if _write_playbook(project)]
        if _write_index():
            for project in written:
                stamp = stamp_at(playbooks.file_for(project))
                Playbook.objects.filter(project=project).update(outdated=False, stamp=stamp)


def move_playbook(old: str, new: str) -> None:
    """Carry the user's own text over to the playbook of a project's new name."""
    with _editing_playbooks():
        _move_playbook(old, new)


def take_in(project: str, page: str) -> None:
    """Keep the user's own text, and the overview, of a playbook from another vault."""
    with _editing_playbooks():
        playbooks.adopt_overview(project, page)
        _add_own_text(project, playbooks.own_text(page))


def own_text_of(project: str) -> str:
    """Return what the user wrote in a project's playbook."""
    with _editing_playbooks():
        return playbooks.own_text(playbooks.read(project))


def mark_of(text: str) -> tuple[int, str]:
    """Return a length and a digest, by which a text can be found again without being stored."""
    return len(text), hashlib.sha256(text.encode(errors="replace")).hexdigest()


def give_own_text_back(old: str, new: str, mark: tuple[int, str]) -> None:
    """Return the user's text, which a merge added to the new project's playbook, to the old project's.

    If it has been edited there since, it stays there.
    """
    with _editing_playbooks():
        page = playbooks.read(new)
        text = playbooks.own_text(page)
        candidates = (text[start.end() : start.end() + mark[0]] for start in re.finditer(r"(?m)^", text))
        if own := next((each for each in candidates if mark_of(each) == mark), ""):
            _write_page(playbooks.file_for(old), f"{playbooks.compose(old, '')}\n{own}\n")
            if page.endswith(f"\n{own}\n"):
                _write_page(playbooks.file_for(new), page.removesuffix(f"\n{own}\n"))


def _outdated_playbooks() -> list[str]:
    """Return the projects whose memories changed since their page was written, or whose page did."""
    rows = Playbook.objects.values_list("project", "outdated", "stamp")
    return [project for project, outdated, stamp in rows if outdated or stamp != stamp_at(playbooks.file_for(project))]


@contextmanager
def _editing_playbooks() -> Iterator[None]:
    with state.lock("vault"), vault_files.writing():
        try:
            yield
        except ValueError as error:
            raise MememError(f"The playbooks were left as they are: {error}") from None


def _move_playbook(old: str, new: str) -> None:
    source, target = playbooks.file_for(old), playbooks.file_for(new)
    Project.objects.register([new])
    playbooks.carry_overview_over(old, new)
    if not playbooks.read(old):
        return
    if not playbooks.read(new) or source.samefile(target):  # on a Mac, names that differ in case are one file
        source.rename(target)
    _add_own_text(new, playbooks.own_text(playbooks.read(old)))
    if source.name.casefold() != target.name.casefold() and git.repository_at(vault_files.root()):
        _write_page(source, playbooks.MOVED)
    elif source.exists() and not source.samefile(target):
        source.unlink()


def _add_own_text(project: str, own: str) -> None:
    page = playbooks.compose(project, playbooks.read(project))
    _write_page(playbooks.file_for(project), page if own in playbooks.own_text(page) else f"{page}\n{own}\n")


def _write_playbook(project: str) -> bool:
    """Write a project's page, and return whether it is now up to date."""
    file = playbooks.file_for(project)
    try:
        if projects.canonical(project) != project:
            _move_playbook(project, projects.canonical(project))
            return True
        page = playbooks.read(project)
        if page or Memory.objects.active().filter(project=project).exists():
            playbooks.adopt_overview(project, page)
            _write_page(file, playbooks.compose(project, page), project=project, was=page)
    except ConflictError:
        return False
    except (OSError, ValueError) as error:
        logger.warning("%s cannot be rewritten: %s", file, error)
        return False
    return True


def _write_index() -> bool:
    try:
        _write_page(vault_files.file("_index.md"), _index())
    except OSError as error:
        logger.warning("_index.md cannot be written: %s", error.strerror)
        return False
    return True


def _write_page(file: Path, text: str, *, project: str | None = None, was: str = "") -> None:
    """Write a page unless it would not change, so that a sync client has nothing needless to send."""

    def check_unchanged() -> None:
        if project and playbooks.read(project) != was:
            raise ConflictError(f"{file} is being edited")

    present = file.read_bytes() if file.exists() else b""
    if b"\r\n" in present:
        text = text.replace("\n", "\r\n")
    if text != was and text.encode() != present:
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, text.encode(), check=check_unchanged, mode=BY_UMASK)


def _index() -> str:
    counts = queries.active_by_project()
    each = max(10, min(INDEX_PER_PROJECT, INDEX_LINES // max(len(counts), 1)))
    lines = ["# memem index", "", f"{sum(counts.values()):,} active memories. memem rewrites this page."]
    for project, count in counts.items():
        memories = Memory.objects.active().filter(project=project).order_by(*playbooks.ORDER)
        lines += ["", f"## {playbooks.one_line(project)} ({count:,})", ""]
        lines += [f"- {playbooks.link(memory)}" for memory in memories.only("path", "title")[:each]]
        if count > each:
            lines.append(f"- … and {count - each:,} more")
    return "\n".join(lines) + "\n"
