"""Finding a command by its name."""

from functools import partial
from types import SimpleNamespace

from memem_site.management import run


def find_command(name: str) -> SimpleNamespace:
    return SimpleNamespace(run=partial(run, name))
