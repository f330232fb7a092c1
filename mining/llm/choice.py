"""Which backend takes a call. A new one gets its line here."""

from mining.llm import claude_cli
from mining.llm.backend import Backend, Finding


def backend_for(profile: str = "") -> Backend | None:
    """`profile` is the Claude Code configuration folder whose login should pay; by default this process's."""
    if cli := claude_cli.find():
        return claude_cli.ClaudeCli(cli, profile)
    return None


def examine() -> list[Finding]:
    """For `doctor`."""
    if backend := backend_for():
        return backend.examine()
    detail = "the claude CLI is not on PATH, so mining is by rules and briefings are local"
    return [Finding("claude", False, detail, "Install Claude Code: npm install -g @anthropic-ai/claude-code")]
