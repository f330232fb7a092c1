from hooks.client.connection import *  # noqa: F403
