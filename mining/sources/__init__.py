"""An agent's files, as turns of dialogue."""
