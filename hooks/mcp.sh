#!/bin/sh
# The plugin's MCP server. It must answer even when nothing is installed yet: after one failure at start-up,
# Claude Code skips it for 15 minutes.
root=${0%/*}/..
. "$root/hooks/environment.sh"
if ! is_installed core && find_python; then
    "$any_python" -I -X utf8 "$root/hooks/entry.py" launch --await-install </dev/null >&2
fi
is_installed core && exec "$python" -I -X utf8 "$root/memem_site/cli.py" mcp
find_python || any_python=python3
exec "$any_python" -I "$root/hooks/client/placeholder.py"
