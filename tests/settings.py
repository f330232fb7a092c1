"""The product's settings, loaded where they cannot touch the developer's own files or accounts."""

import atexit
import os
import shutil
import tempfile

OUTER_ENV = dict(os.environ)  # for finding tools and package mirrors, never for running memem

for name in list(os.environ):
    if name.startswith(("MEMEM_", "CLAUDE", "ANTHROPIC_")):
        del os.environ[name]
scratch = tempfile.mkdtemp(prefix="memem-settings-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)
os.environ.update(MEMEM_DIR=scratch, MEMEM_OBSIDIAN_VAULT=f"{scratch}/vault")

from memem_site.settings import *  # noqa: E402, F403

del os.environ["MEMEM_DIR"], os.environ["MEMEM_OBSIDIAN_VAULT"]
os.environ.update({name: value for name, value in OUTER_ENV.items() if name.startswith("MEMEM_TEST_")})
