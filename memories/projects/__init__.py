"""Which project a folder belongs to, what it is called, and whether it is excluded."""

from memories.projects.exclusion import excluded, is_excluded, is_project_excluded, set_excluded
from memories.projects.folders import checkouts, for_folder, for_slug, relative, root_of, slug_of
from memories.projects.names import add_aliases, adopt, canonical, former_names, rename
from memories.projects.record import Record
from memories.projects.store import problems

__all__ = [
    "Record",
    "add_aliases",
    "adopt",
    "canonical",
    "checkouts",
    "excluded",
    "for_folder",
    "for_slug",
    "former_names",
    "is_excluded",
    "is_project_excluded",
    "problems",
    "relative",
    "rename",
    "root_of",
    "set_excluded",
    "slug_of",
]
