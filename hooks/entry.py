"""`python -I entry.py COMMAND` runs a part of `hooks.client` with no environment installed.

Python compiles a script every time but caches an imported module, so this file stays tiny.
"""

import posix
import sys

if __name__ == "__main__":
    sys.path.insert(0, __file__.removesuffix("hooks/entry.py") or ".")
    __import__(f"hooks.client.{sys.argv[1]}", fromlist=["main"]).main()
    if sys.argv[1] == "hook":
        posix._exit(0)  # taking the interpreter down would add a tenth to every hook
