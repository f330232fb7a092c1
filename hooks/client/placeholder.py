"""An MCP server with no tools, for a session that starts before memem is installed. It runs on any Python 3."""

import json
import sys
from contextlib import suppress


def main() -> None:
    with suppress(KeyboardInterrupt):  # which is how Claude Code ends a server
        for line in sys.stdin.buffer:
            with suppress(ValueError, KeyError, TypeError):  # notifications have no id, and get no answer
                request = json.loads(line)
                print(
                    json.dumps({"jsonrpc": "2.0", "id": request["id"], **_answer(request["method"])}),
                    flush=True,
                )


def _answer(method: str) -> "dict[str, object]":
    hello = {
        "protocolVersion": "2024-11-05",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "memem", "version": "0"},
        "instructions": "memem is not installed yet. Its tools arrive with the next session.",
    }
    results = {"initialize": hello, "tools/list": {"tools": []}, "ping": {}}
    return (
        {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "No such method"}}
    )


if __name__ == "__main__":
    main()
