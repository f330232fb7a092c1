#!/bin/sh
# Runs a memem command for a slash command. It exits 0, because any other status aborts the slash command.
root=${0%/*}/..
. "$root/hooks/environment.sh"
if is_installed core; then
    # The agent reads the output, which the variable tells memem.
    CLAUDECODE=1 "$python" -I -X utf8 "$root/memem_site/cli.py" "$@" </dev/null 2>&1
    [ "$1" = help ] && echo "In a terminal, memem is $venv/bin/memem"
elif find_python || install_in_background; then
    echo "memem is not installed yet. It installs itself in the background; the end of $state/bootstrap.log says:"
    tail -n 5 "$state/bootstrap.log" 2>&1
else
    echo "$no_python"
fi
exit 0
