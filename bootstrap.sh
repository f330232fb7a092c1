#!/bin/sh
# Installs what is missing, then runs `memem ARGS`. `./bootstrap.sh test [PYTEST ARGS]` runs the tests.
root=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd -P) || exit 1
. "$root/hooks/environment.sh"

locks=core
[ "$1" = test ] && locks="core dev"

is_up_to_date() {
    for lock in $locks; do is_installed "$lock" || return; done
    [ -f "$state/bootstrap.log" ] || return
    [ "${MEMEM_SKIP_SYNC:-0}" = 1 ] && return
    [ -f "$venv/.installed-from" ] && IFS= read -r from <"$venv/.installed-from" && [ "$from" = "$root" ] || return
    [ "$MEMEM_SEMANTIC" = 0 ] || [ -f "$venv/.skipped-semantic" ] || is_installed semantic
}

if ! is_up_to_date; then
    find_python || fetch_python || { echo "$no_python" >&2; exit 1; }
    "$any_python" -I -X utf8 "$root/hooks/entry.py" install $locks || exit 1
fi

[ "$1" = test ] && { shift; cd "$root" && exec "$python" -m pytest "$@"; }

# A failure is only logged here: the command itself names it, if it matters to that command.
if [ "$1" != demo ] && [ ! -f "$state/.capabilities" ]; then
    "$python" -I -X utf8 "$root/memem_site/cli.py" setup >>"$state/bootstrap.log" 2>&1 </dev/null
fi
exec "$python" -I -X utf8 "$root/memem_site/cli.py" "$@"
