"""What is asked of a project by its name: its one spelling, its exclusion, and its renames."""

from memories.errors import MememError
from memories.notes.note import GENERAL, folded, project_name
from memories.projects import excluded_folders, store
from memories.projects.facts import Directory, Exclusion, Rename, Undo, digest
from memories.system.files import encodable


def canonical(name: str) -> str:
    """Return a project's present name, after any renames and in whatever case it was given."""
    return store.current().canonical(project_name(encodable(name)))


def adopt(name: str) -> str:
    """As `canonical`, for a name that a note carries. The first spelling of a new name becomes the project's."""
    name = project_name(encodable(name))
    record = store.current()
    if name != GENERAL and folded(name) not in record.directory.names and folded(name) not in record.spellings:
        with store.editing() as record:
            record.spellings.setdefault(folded(name), name)
    return record.canonical(name)


def is_project_excluded(project: str) -> bool:
    """Return whether memem must not read the project's sessions, nor send any of its text to a model."""
    return store.current().is_excluded(canonical(project))


def has_exclusions() -> bool:
    """Return whether anything at all is excluded."""
    return bool(excluded_folders.current().entries or store.current().directory.digests)


def set_excluded(project: str, exclude: bool) -> None:
    project = canonical(project)
    with store.editing() as record:
        record.switch(project, exclude=exclude)
    store.update_rows()


def name_after_rename(old: str, new: str) -> str:
    """Return the new name as it would be spelled. Raises if the project cannot be given it."""
    if old == GENERAL:
        raise MememError("`general` cannot be renamed; move its memories instead.")
    typed, new = new.strip(), project_name(encodable(new))
    if not typed or new == old:
        raise MememError("Give a new name for the project.")
    if new == GENERAL:
        raise MememError(
            f"“{typed}” stands for `general`, whose memories apply in every project."
            " Choose another name, or move the memories that should apply everywhere."
        )
    is_another_project = folded(canonical(new)) == folded(new) and folded(new) != folded(old)
    return canonical(new) if is_another_project else new


def record_rename(old: str, new: str) -> Rename:
    """Make the project's repositories and its old name lead to the new name."""
    with store.editing() as record:
        fact = Rename(at=record.now(), project=new, former=old)
        record.add(fact)
        if record.directory.is_excluded(new):  # other machines never see this rename, only the notes' new name
            record.add(Exclusion(at=fact.at, digests=(digest(new),)))
    return fact


def undo_rename(id: str) -> None:
    """Cancel the rename with this fact. An exclusion made since then goes back with the project."""
    with store.editing() as record:
        fact = next((each for each in record.facts if each.id == id), None)
        if not isinstance(fact, Rename):
            return
        is_excluded = record.directory.is_excluded(record.directory.subjects[id])
        was_excluded = Directory(each for each in record.facts if each.at <= fact.at).is_excluded(fact.project)
        record.add(*[Undo(at=record.now(), fact=each.id) for each in record.facts if each.at == fact.at])
        if is_excluded and not was_excluded:
            record.add(Exclusion(at=record.now(), digests=(digest(fact.former),)))


def add_aliases(aliases: dict[str, str]) -> None:
    """Record the original memem's aliases as renames. A name that was renamed once already stays as it is."""
    with store.editing() as record:
        renamed = {folded(fact.former) for fact in record.facts if isinstance(fact, Rename)}
        for alias, name in aliases.items():
            if folded(alias) not in renamed and project_name(alias) != GENERAL:
                record.add(Rename(at=record.now(), project=record.canonical(project_name(name)), former=alias))
