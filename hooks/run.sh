#!/bin/sh
# Every hook: run.sh [start] [--agent NAME]. It exits 0 whatever happens, as any other status can block a prompt.
exec 2>/dev/null
# With the hooks turned off, what the session keeps out must still be recorded, or it would be mined.
[ "${MEMEM_HOOK_DISABLE:-0}" != 0 ] && [ -z "$MEMEM_OFF$MEMEM_EXCLUDE" ] && exit 0
root=${0%/*}/..
. "$root/hooks/environment.sh"
export MEMEM_HOOK_PID=$$  # from which the server can tell whether the agent runs in a terminal
if find_python; then
    "$any_python" -I -S -X utf8 "$root/hooks/entry.py" hook "$@"
elif [ "${MEMEM_HOOK_DISABLE:-0}" != 0 ]; then
    exit 0
elif [ "$1" = start ] && install_in_background; then
    printf '{"systemMessage": "[memem] installing in the background, with a Python that uv fetches; the log is bootstrap.log"}'
elif [ "$1" = start ]; then
    printf '{"systemMessage": "[memem] not running: %s"}' "$no_python"
fi
exit 0
