"""From transcripts to memories, and the one gateway to the model."""
