"""An agent's files, as turns of dialogue. These are the agents whose sessions memem can read."""

from mining.sources.claude_code import ClaudeCode
from mining.sources.codex import Codex
from mining.sources.gemini import Gemini
from mining.sources.source import Source

# Claude Code comes last, because it takes any JSONL file that no other agent knows as its own.
SOURCES: list[Source] = [Codex(), Gemini(), ClaudeCode()]


def named(agent: str) -> Source | None:
    """Return an agent's Source, or None for a conversation from a chat export, which has no transcript."""
    return {source.agent: source for source in SOURCES}.get(agent)
