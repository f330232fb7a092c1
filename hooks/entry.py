"""`python -I entry.py MODULE` runs a module of this package with no environment installed.

Python compiles a script every time but caches an imported module, so this file stays tiny.
"""

import sys

if __name__ == "__main__":
    sys.path.insert(0, __file__.removesuffix("hooks/entry.py") or ".")
    __import__(f"hooks.{sys.argv[1]}", fromlist=["main"]).main()
