"""The outside programs that some tests need. A missing one is a skip here, and a failure in CI."""

import os
import shutil
import time
from pathlib import Path

import pytest

from tests.settings import OUTER_ENV

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
# What an installer needs in order to reach the package index. No account's variables are among them.
NETWORK_ENV = {
    name: value
    for name, value in OUTER_ENV.items()
    if name.upper().startswith(("PIP_", "UV_", "SSL_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUESTS_CA"))
}


def require(found, what):
    if not found:
        (pytest.fail if OUTER_ENV.get("CI") else pytest.skip)(f"{what} is missing")
    return found


def program(*names):
    return next(filter(None, (shutil.which(name, path=OUTER_ENV.get("PATH")) for name in names)), None)


def claude_cli():
    return OUTER_ENV.get("MEMEM_TEST_CLAUDE") or program("claude")


def eventually(condition, seconds=45):
    """Waits for a result. The limit only ends a test that has failed; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(0.05)
    return result


def is_alive(pid):
    try:
        os.kill(pid, 0)
        return not Path("/proc").exists() or Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False
