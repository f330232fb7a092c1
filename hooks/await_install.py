"""Start the first installation, and give it as long as the MCP handshake can wait."""

from hooks import install, launch
from hooks.connection import is_held

_SECONDS = 20  # Claude Code allows 30, and the bridge needs some of them


def main() -> None:
    launch.ensure_server(wait=0)
    launch.wait_until(lambda: install.is_ready() or not is_held("launch"), _SECONDS)
