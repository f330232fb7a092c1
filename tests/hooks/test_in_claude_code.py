"""Guards, triggers, subagents and continuity, as the model meets them in the real Claude Code CLI."""

from tests.hooks.test_plugin import say  # noqa: F401  a fixture

CURE = "Run make vendor first: the linker needs the vendored headers."
