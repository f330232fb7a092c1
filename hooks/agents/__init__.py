"""One module for each agent, with its hook events and its settings, and what those modules share."""
