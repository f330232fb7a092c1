"""Starting on a Mac as people have it: an old Python, and the bare PATH of a program started from the Dock."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.tools import ROOT, eventually, program

PYTHON = Path(sys.executable).resolve()


@pytest.fixture
def mac(bare_home):
    """Its PATH has the shell's tools and a Python that is too old."""
    places = ("/opt/homebrew/bin", "/usr/local/bin", "/opt/local/bin")
    if any(Path(place, name).exists() for place in places for name in ("python3", "uv")):
        pytest.skip("this machine has a Python or uv in one of the usual places")
    for name in ("sh", "dirname", "mkdir", "rm", "ln", "cmp"):
        (bare_home.bin / name).symlink_to(program(name))
    bare_home.add_program("python3", "exit 1")
    bare_home.env |= {"PATH": str(bare_home.bin), "MEMEM_VENV": "", "MEMEM_SKIP_SYNC": "0"}
    (bare_home.path / ".local" / "bin").mkdir(parents=True)
    return bare_home


def add_uv(home):
    """Stands in for a uv that can download a Python, and records how packages are then installed."""
    home.add_program(
        "uv",
        f"""case $1 in
        venv) mkdir -p "$HOME/.memem/venv/bin" && ln -s '{PYTHON}' "$HOME/.memem/venv/bin/python" ;;
        pip) echo "certificates: $UV_SYSTEM_CERTS $UV_NATIVE_TLS"; exit 1 ;;
        *) exit 1 ;;
        esac""",
    )
    (home.bin / "uv").rename(home.path / ".local" / "bin" / "uv")


def log_of(home):
    return (home.state / "bootstrap.log").read_text() if (home.state / "bootstrap.log").exists() else ""


def test_a_python_outside_the_path_is_found(mac):
    (mac.path / ".local" / "bin" / "python3.12").symlink_to(PYTHON)
    mac.add_program("uv", "exit 1")

    mac.run(ROOT / "bootstrap.sh", "status")

    assert "Bootstrapping from" in log_of(mac)


def test_bootstrap_has_uv_supply_a_python_and_trust_the_systems_certificates(mac):
    add_uv(mac)

    mac.run(ROOT / "bootstrap.sh", "status")

    assert "certificates: 1 1" in log_of(mac)


def test_the_plugin_has_uv_supply_a_python_in_the_background(mac):
    add_uv(mac)

    done = mac.run_hook("SessionStart", json.dumps(mac.event("SessionStart")))

    assert "installing in the background" in json.loads(done.stdout)["systemMessage"]
    eventually(lambda: "certificates" in log_of(mac))
