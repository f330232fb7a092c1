"""Which memories matter now, and whether to speak at all."""

import memories.moved  # noqa: F401  keeps the released paths importable
