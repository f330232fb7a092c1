"""What runs outside the server, on the standard library alone: the hook, the launcher and the installer."""

DEFAULT_AGENT = "claude-code"

# Each agent's events for a session's start and for a prompt: the two that are worth waiting for.
AWAITED_EVENTS = {
    "claude-code": (b'"SessionStart"', b'"UserPromptSubmit"'),
    "codex": (b'"SessionStart"', b'"UserPromptSubmit"'),
    "gemini": (b'"SessionStart"', b'"BeforeAgent"'),
}
