# Sourced by memem's scripts, which set $root: where the environment is, and how to find a Python without one.

state=${MEMEM_DIR:-$HOME/.memem}
case $state in "~"/*) state=$HOME/${state#??} ;; esac
venv=${MEMEM_VENV:-$state/venv}
case $venv in "~"/*) venv=$HOME/${venv#??} ;; esac
python=$venv/bin/python

# A program that is started from the Dock has none of these on its PATH.
usual_places=$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin:/opt/local/bin:/home/linuxbrew/.linuxbrew/bin
usual_places=$usual_places:/Library/Frameworks/Python.framework/Versions/Current/bin:$HOME/.pyenv/shims:$HOME/.cargo/bin

no_python="memem needs Python 3.11 or newer. Install it with 'brew install python', 'sudo apt install python3 python3-venv' or 'uv python install'."

# Succeeds if the lock named $1 is installed.
is_installed() {
    [ -x "$python" ] && { [ "${MEMEM_SKIP_SYNC:-0}" = 1 ] || cmp -s "$root/requirements/$1.txt" "$venv/.installed-$1"; }
}

# Sets $any_python to the environment's Python, or else to one that can make the environment.
find_python() {
    any_python=$python
    [ -x "$any_python" ] && return
    # An Intel Mac has embeddings only up to 3.13, so those come first.
    for name in python3.13 python3.12 python3.11 python3.14 python3 python; do
        for search in "$PATH" "$usual_places"; do
            any_python=$(PATH=$search && command -v "$name") &&
                "$any_python" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null </dev/null &&
                return
        done
    done
    find_uv && any_python=$("$uv" python find --system --no-project '>=3.11' 2>/dev/null </dev/null)
}

# Sets $uv.
find_uv() {
    uv=$(PATH=$PATH:$usual_places && command -v uv)
}

# Has uv make the environment with a Python that it downloads, and sets $any_python. It can take a minute.
fetch_python() {
    find_uv && (umask 077 && mkdir -p "$state" && : >>"$state/bootstrap.log") || return
    echo "memem: uv is fetching Python; the log is $state/bootstrap.log" >&2
    rm -f "$venv"/.installed-*
    UV_SYSTEM_CERTS=${UV_SYSTEM_CERTS:-1} UV_NATIVE_TLS=${UV_NATIVE_TLS:-1} \
        "$uv" venv --no-project --allow-existing --python 3.13 "$venv" >>"$state/bootstrap.log" 2>&1 </dev/null &&
        find_python
}

# For a hook, which cannot wait: fetches Python and then installs memem, unless that is already under way.
install_in_background() {
    find_uv || return
    read -r installer 2>/dev/null <"$state/.fetching-python" && kill -0 "$installer" 2>/dev/null && return
    (umask 077 && mkdir -p "$state") || return
    (
        fetch_python && "$any_python" -I -X utf8 "$root/hooks/entry.py" launch --await-install
        rm -f "$state/.fetching-python"
    ) </dev/null >/dev/null 2>&1 &
    (umask 077 && echo $! >"$state/.fetching-python")
}
