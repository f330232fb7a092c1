# Sourced by memem's scripts, which set $root: where the environment is, and how to find a Python without one.

state=${MEMEM_DIR:-$HOME/.memem}
case $state in "~"/*) state=$HOME/${state#??} ;; esac
venv=${MEMEM_VENV:-$state/venv}
case $venv in "~"/*) venv=$HOME/${venv#??} ;; esac
python=$venv/bin/python

no_python="memem needs Python 3.11 or newer. Install it with 'brew install python', 'sudo apt install python3 python3-venv' or 'uv python install'."

# Succeeds if the lock named $1 is installed.
is_installed() {
    [ -x "$python" ] && { [ "${MEMEM_SKIP_SYNC:-0}" = 1 ] || cmp -s "$root/requirements/$1.txt" "$venv/.installed-$1"; }
}

# Sets $any_python to the environment's Python, or else to one that can make the environment.
find_python() {
    any_python=$python
    [ -x "$any_python" ] && return
    # The locks are tested on 3.11 to 3.13, so those come first.
    for any_python in python3.13 python3.12 python3.11 python3 python python3.14; do
        "$any_python" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null </dev/null && return
    done
    any_python=$(uv python find --system --no-project '>=3.11' 2>/dev/null </dev/null)
}
