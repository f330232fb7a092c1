"""From transcripts to memories, and the one gateway to the model."""

import memories.moved  # noqa: F401  keeps the released paths importable
