"""Notes in the vault, their mirror in the database, and the one path that writes both."""

import memories.moved  # noqa: F401  keeps the released paths importable
