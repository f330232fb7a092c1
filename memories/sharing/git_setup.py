"""Telling git how to merge a vault, so that what memem writes on two machines never conflicts."""

import logging
import shlex
import sys
from pathlib import Path

from memories.models import Memory
from memories.sharing import merge_driver
from memories.storage import vault
from memories.system import git, state
from memories.system.files import BY_UMASK, TEMPORARY_PREFIX, write_atomically

logger = logging.getLogger(__name__)

_ATTRIBUTES = """\
# memem wrote this. Git keeps both sides of a generated page, and memem then writes the page afresh.
/_index.md merge=union
/playbooks/*.md merge=union
/memories/**/*.md merge=memem
"""
_IGNORED = f"""\
# memem wrote this. Each machine writes its own index.
/_index.md
{TEMPORARY_PREFIX}*
"""


def ensure() -> None:
    """The attributes travel with the vault. A driver cannot, so each clone's own configuration is given it."""
    try:
        for name, text in ((".gitattributes", _ATTRIBUTES), (".gitignore", _IGNORED)):
            # Not in an empty vault, where an untracked file would stand in the way of the first pull.
            if not vault.file(name).exists() and Memory.objects.exists():
                write_atomically(vault.file(name), text.encode(), mode=BY_UMASK)
        repository = git.repository_at(vault.root())
        if repository and repository.config().merge_driver != _driver():
            repository.set_config("merge.memem.driver", _driver())
    except (OSError, git.GitError) as error:
        logger.info("Git could not be told how to merge the vault: %s", error)


def _driver() -> str:
    """If memem has moved or gives up, git's ordinary merge runs."""
    package_folder = str(Path(__file__).parents[2])
    ours = shlex.join(["env", f"PYTHONPATH={package_folder}", sys.executable, "-P", "-m", merge_driver.__name__])
    log = shlex.quote(str(state.path("events.jsonl")))
    return f"{ours} %O %A %B %P {log} || git merge-file -L ours -L base -L theirs %A %O %B"
