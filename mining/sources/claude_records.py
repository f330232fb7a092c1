"""Moved to `claude_code`, from where it should be imported."""

from mining.sources.claude_code import prompt_turns

prompt_speeches = prompt_turns
