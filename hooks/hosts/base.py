from hooks.answers import host_for as host_for
