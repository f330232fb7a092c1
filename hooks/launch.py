from hooks.client.launch import *  # noqa: F403
