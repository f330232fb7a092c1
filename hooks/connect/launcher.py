"""The script that other agents' hooks and MCP servers run.

It lies in the state folder and knows where memem's code is. So an update, which moves the code, changes nothing in
an agent's settings, and Codex does not ask for the hooks to be trusted again.
"""

import os
import shlex
import sys
from pathlib import Path

from django.conf import settings

from hooks import install
from memories.system import state
from memories.system.files import write_atomically

NAME = "memem-agent.sh"

_SCRIPT = """\
#!/bin/sh
# Written by `memem connect`, and again whenever memem's server starts.
export MEMEM_DIR={state} MEMEM_VENV={venv} MEMEM_SKIP_SYNC={skip_sync}
unset CLAUDE_PROJECT_DIR CLAUDE_PLUGIN_ROOT  # of a Claude Code session that started this agent
root={root}
[ -f "$root/hooks/run.sh" ] || IFS= read -r root <"$MEMEM_VENV/.installed-from"
[ "$1" = mcp ] && exec sh "$root/hooks/mcp.sh"
[ -f "$root/hooks/run.sh" ] && exec sh "$root/hooks/run.sh" "$@"
[ "$1" = start ] && echo '{{"systemMessage": "[memem] not running: it was moved or removed. Run memem connect again."}}'
exit 0
"""


def path() -> Path:
    return state.path(NAME)


def hook_command(*arguments: str) -> str:
    """It succeeds even when the script is gone, because a failing hook can block the user's prompt."""
    return f"sh {shlex.quote(str(path()))} {shlex.join(arguments)} 2>/dev/null || true"


def mcp_server() -> dict[str, object]:
    return {"command": "sh", "args": [str(path()), "mcp"]}


def write() -> None:
    """Point the script at this copy of memem, and at the environment that it runs in."""
    # An environment that memem did not make, such as a wheel's, is used as it is.
    is_managed = Path(sys.prefix).resolve() == install.venv().resolve() and os.environ.get("MEMEM_SKIP_SYNC") != "1"
    script = _SCRIPT.format(
        state=shlex.quote(str(settings.MEMEM.dir)),
        venv=shlex.quote(sys.prefix),
        skip_sync=0 if is_managed else 1,
        root=shlex.quote(str(install.ROOT)),
    )
    write_atomically(path(), os.fsencode(script))


def refresh() -> None:
    if path().exists():
        write()
