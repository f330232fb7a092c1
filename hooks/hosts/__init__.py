"""Each agent's hook events and replies. The hook client reads this file before every hook, so it imports nothing."""

DEFAULT = "claude-code"

# Each agent, with its events for a session's start and for a prompt: the two that are worth waiting for.
# Its Host is the module of its name, with `_` for `-`.
AGENTS = {
    "claude-code": (b'"SessionStart"', b'"UserPromptSubmit"'),
    "codex": (b'"SessionStart"', b'"UserPromptSubmit"'),
    "gemini": (b'"SessionStart"', b'"BeforeAgent"'),
}
