"""Files, processes, git and the state folder."""
