"""Looking after memories: review, tidying, use counts, and editing in an editor."""
