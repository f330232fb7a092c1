"""The provider and the model that a Codex session began on. Codex resumes none on another provider."""

from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from memories.system.files import stamp_at
from mining.sources.records import open_transcript, read_lines

_OPENING_LINES = 30


def named_in(rollout: Path) -> tuple[str, str] | None:
    """Return the provider and the model, each "" if the rollout names none, or None if its header cannot be read."""
    return _named_in(rollout, stamp_at(rollout))


@lru_cache(maxsize=4096)
def _named_in(rollout: Path, stamp: str) -> tuple[str, str] | None:
    provider = None
    with suppress(OSError), open_transcript(rollout) as file:
        for line in islice(read_lines(file), _OPENING_LINES):
            match line.records and line.first:
                case {"type": "session_meta", "payload": dict(header)} if provider is None:
                    provider = str(header.get("model_provider") or "")
                case {"type": "turn_context", "payload": {"model": str(model)}} if provider is not None:
                    return provider, model
    return None if provider is None else (provider, "")
