"""Which project a folder belongs to, what it is called, and whether it is excluded."""

from memories.projects.folders import Scope, checkouts, for_slug, relative, root_of, scope_of, slug_of
from memories.projects.store import (
    add_aliases,
    adopt,
    canonical,
    has_exclusions,
    is_project_excluded,
    problems,
    set_excluded,
)

__all__ = [
    "Scope",
    "add_aliases",
    "adopt",
    "canonical",
    "checkouts",
    "for_slug",
    "has_exclusions",
    "is_project_excluded",
    "problems",
    "relative",
    "root_of",
    "scope_of",
    "set_excluded",
    "slug_of",
]
