"""The project of a command's folder."""

from memories.projects.scope import known_project as known_project
