"""Moved to `codex`, from where it should be imported."""

from mining.sources.codex import provider_of

named_in = provider_of
