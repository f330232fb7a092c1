"""The released names for answering Claude Code's hooks."""

from hooks.hosts.claude_code import Answer, Event, Place, ToolInput, answer

__all__ = ["Answer", "Event", "Place", "ToolInput", "answer"]
