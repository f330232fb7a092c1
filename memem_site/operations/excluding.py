"""What `memem exclude` does."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from memories import projects
from memories.errors import MememError
from memories.models import Project
from memories.projects import excluded_folders, store
from memories.system import folder_lists
from mining import control, worker
from mining.sessions import discovery


@dataclass(frozen=True)
class Excluded:
    projects: list[str]
    folders: list[str]
    not_understood: dict[str, str]  # why, by the entry


def current() -> Excluded:
    store.exchange()  # another machine may have excluded one; and an excluded project's name leaves the vault
    names = Project.objects.filter(excluded=True).order_by("name").values_list("name", flat=True)
    folders = excluded_folders.current()
    return Excluded(list(names), folders.entries, folders.mistakes)


def change(project: str, folders: Sequence[str], *, off: bool) -> list[str]:
    """Exclude a project and folders, or lift that. Returns what the user should know of it."""
    entries = [entry for text in folders for entry in _entries_of(text)]
    if folders and not entries:
        raise MememError("--folder names no folder.")
    remarks = _lift(project, entries) if off else _exclude(project, entries)
    discovery.reconsider_excluded()
    control.wake()
    return remarks


def _exclude(project: str, entries: list[str]) -> list[str]:
    for entry in entries:
        if why := folder_lists.mistake_in(entry):
            raise MememError(f"{entry!r} is not understood: {why}. Nothing was changed.")
    excluded_folders.keep(entries)
    remarks = ["What was read before stays until you run `memem forget --project NAME`."]
    if project:
        if not Project.objects.filter(name=projects.canonical(project)).exists():
            remarks.append(f"No project is called {project} yet. `--folder GLOB` excludes by path instead.")
        projects.set_excluded(project, True)
    return remarks


def _lift(project: str, entries: list[str]) -> list[str]:
    if project and not projects.is_project_excluded(project):
        raise MememError(f"{project} is not excluded; `memem exclude` lists what is.")
    worker.read_what_is_new(wait=True)  # so that the sessions from meanwhile are known to have been excluded
    if entries:
        excluded_folders.lift(entries)
    if project:
        projects.set_excluded(project, False)
        if projects.is_project_excluded(project):
            raise MememError(f"{project} is still excluded by its folder; lift that with `--off --folder GLOB`.")
    return ["Lifted. The sessions from meanwhile are mined only by `memem mine --history`."]


def _entries_of(text: str) -> list[str]:
    """Read an argument. `.`, `./x` and `../x` start from the folder that the command is run in."""
    now = excluded_folders.current()
    if text in now.mistakes or text in now.entries:
        return [text]
    entries = folder_lists.entries(os.path.expandvars(text), is_one_item=True)
    return [os.path.abspath(each) if each.partition("/")[0] in (".", "..") else each for each in entries]  # noqa: PTH100
