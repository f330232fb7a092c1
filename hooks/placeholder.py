from hooks.client.placeholder import *  # noqa: F403
