"""The pages that memem keeps in the vault: _index.md and the playbooks."""

import hashlib
import logging
import re
import threading
from collections.abc import Callable, Iterator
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
    # A changed page would stop a rebase halfway.
    if not vault_files.is_available() or not _outdated_playbooks() or git.is_rebasing(vault_files.root()):
        return
    with state.lock("vault"):
        stamps = {}
        for project in _outdated_playbooks():
            with _logging_failure(f"The playbook of {project}"):
                _rewrite(project)
                stamps[project] = stamp_at(playbooks.file_for(project))
        with _logging_failure("_index.md"):
            _write_page(vault_files.file("_index.md"), _index())
            for project, stamp in stamps.items():
                Playbook.objects.filter(project=project).update(outdated=False, stamp=stamp)


def _outdated_playbooks() -> list[str]:
    """Return the projects whose memories changed since their page was written, or whose page did."""
    rows = Playbook.objects.values_list("project", "outdated", "stamp")
    return [project for project, outdated, stamp in rows if outdated or stamp != stamp_at(playbooks.file_for(project))]


def _rewrite(project: str) -> None:
    if projects.canonical(project) != project:
        move_playbook(project, projects.canonical(project))
        return
    page = playbooks.read(project)

    def check_unchanged() -> None:
        if playbooks.read(project) != page:
            raise ConflictError("it is being edited")

    if page or Memory.objects.active().filter(project=project).exists():
        playbooks.adopt_overview(project, page)
        if (text := playbooks.compose(project, page)) != page:
            _write_page(playbooks.file_for(project), text, check_unchanged)


@contextmanager
def _logging_failure(page: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, MememError) as error:
        logger.warning("%s cannot be rewritten: %s", page, error)


@contextmanager
def _editing_playbooks() -> Iterator[None]:
    with state.lock("vault"), vault_files.writing():
        try:
            yield
        except ValueError as error:
            raise MememError(f"The playbooks were left as they are: {error}") from None


@_editing_playbooks()
def move_playbook(old: str, new: str) -> None:
    """Carry the overview and the user's own text over to the playbook of a project's new name."""
    source, target = playbooks.file_for(old), playbooks.file_for(new)
    Project.objects.register([new])
    playbooks.carry_overview_over(old, new)
    if not playbooks.read(old):
        return
    if not playbooks.read(new) or source.samefile(target):  # on a Mac, names that differ in case are one file
        source.rename(target)
    _add_own_text(new, own_text_of(old))
    if source.name.casefold() != target.name.casefold() and git.repository_at(vault_files.root()):
        _write_page(source, playbooks.MOVED)
    elif source.exists() and not source.samefile(target):
        source.unlink()


@_editing_playbooks()
def take_in(project: str, page: str) -> None:
    """Keep the user's own text, and the overview, of a playbook from another vault."""
    playbooks.adopt_overview(project, page)
    _add_own_text(project, playbooks.own_text(page))


@_editing_playbooks()
def own_text_of(project: str) -> str:
    """Return what the user wrote in a project's playbook."""
    return playbooks.own_text(playbooks.read(project))


def mark_of(text: str) -> tuple[int, str]:
    """Return a length and a digest, by which a text can be found again without being stored."""
    return len(text), hashlib.sha256(text.encode(errors="replace")).hexdigest()


@_editing_playbooks()
def give_own_text_back(old: str, new: str, mark: tuple[int, str]) -> None:
    """Return to the old project's playbook the text that a merge added to the new one's, unless it was edited there."""
    text = own_text_of(new)
    for line in re.finditer(r"(?m)^\S", text):
        if mark_of(own := text[line.start() : line.start() + mark[0]]) == mark:
            _write_page(playbooks.file_for(old), f"{playbooks.compose(old, '')}\n{own}\n")
            _write_page(playbooks.file_for(new), playbooks.read(new).removesuffix(f"\n{own}\n"))


def _add_own_text(project: str, own: str) -> None:
    page = playbooks.compose(project, playbooks.read(project))
    _write_page(playbooks.file_for(project), page if own in playbooks.own_text(page) else f"{page}\n{own}\n")


def _write_page(file: Path, text: str, check: Callable[[], None] | None = None) -> None:
    """Write a page unless it would not change, so that a sync client has nothing needless to send."""
    present = file.read_bytes() if file.exists() else b""
    if b"\r\n" in present:
        text = text.replace("\n", "\r\n")
    if text.encode() != present:
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, text.encode(), check=check, mode=BY_UMASK)


def _index() -> str:
    counts = queries.active_by_project()
    most = max(10, min(INDEX_PER_PROJECT, INDEX_LINES // max(len(counts), 1)))
    sections = [f"# memem index\n\n{sum(counts.values()):,} active memories. memem rewrites this page."]
    for project, count in counts.items():
        memories = Memory.objects.active().filter(project=project).only("path", "title")
        sections.append(playbooks.section(f"{playbooks.one_line(project)} ({count:,})", memories, playbooks.link, most))
    return "\n\n".join(sections) + "\n"
