# ruff: noqa
"""Moved to memories.storage.audit; import from there."""

from memories.storage.audit import ChangeSet as ChangeSet
from memories.storage.audit import action as action
from memories.storage.audit import current_change_set as current
from memories.storage.audit import vault_changed as finished

__all__ = ["ChangeSet", "action", "current", "finished"]
