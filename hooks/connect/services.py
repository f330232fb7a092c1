from hooks.agents.connecting import *  # noqa: F403
