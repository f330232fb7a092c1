"""The search index: terms in FTS5, vectors in memory, and `matches.find`, which asks both."""
