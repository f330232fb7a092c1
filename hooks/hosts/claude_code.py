from hooks.agents.claude_code import *  # noqa: F403
