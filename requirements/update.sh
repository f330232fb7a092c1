#!/bin/sh
# Writes the locks from pyproject.toml. They hold hashes and no addresses, so they work behind any mirror.
# Pass --upgrade to move to newer releases.
set -eu
cd "$(dirname "$0")"
lock() { uv pip compile --quiet --universal --generate-hashes --python-version 3.11 --no-header --no-annotate "$@"; }
lock ../pyproject.toml --all-extras -o dev.txt "$@"
lock ../pyproject.toml --extra semantic -c dev.txt -o semantic.txt
lock ../pyproject.toml -c dev.txt -o core.txt
echo uv | lock - -o uv.txt "$@"
