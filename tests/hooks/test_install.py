"""Installing for real, from the package index. These are the slowest tests."""

import json
import os
import shutil
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hooks import __version__
from tests.settings import OUTER_ENV
from tests.support.tools import NETWORK_ENV, ROOT, eventually, program, require

pytestmark = pytest.mark.skipif(not OUTER_ENV.get("CI"), reason="They download packages, and CI is not set")


@pytest.fixture
def fresh(bare_home):
    """A machine with Python and nothing else."""
    (bare_home.bin / "python3.13").symlink_to(Path(sys.executable).resolve())
    del bare_home.env["MEMEM_VENV"], bare_home.env["MEMEM_SKIP_SYNC"]
    bare_home.env |= NETWORK_ENV
    return bare_home


def test_bootstrap_installs_once_even_when_run_twice_at_once_and_again_when_the_lock_changes(fresh, checkout):
    root = shutil.copytree(checkout, fresh.path / "我的 memem")

    def bootstrap(*arguments):
        done = fresh.run(root / "bootstrap.sh", *arguments, timeout=1200)
        assert done.returncode == 0, done.stderr + (fresh.state / "bootstrap.log").read_text()
        return (fresh.state / "bootstrap.log").read_text().count("core.txt")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(bootstrap, ["status", "status"]))
    assert bootstrap("save", "It works") == 1
    assert json.loads((fresh.state / ".capabilities").read_text())["writable_vault"]
    assert "It works" in fresh.run(fresh.state / "venv/bin/memem", "recall", "works").stdout
    assert "1 active" in fresh.run(fresh.state / "venv/bin/python", "-m", "memem.server", "--status").stdout

    with (root / "requirements" / "core.txt").open("a") as lock:
        lock.write("# changed\n")
    assert bootstrap("status") == 2


def test_the_plugin_installs_itself_in_the_background_and_survives_an_update(fresh, checkout):
    def start(root):
        done = fresh.run_hook("SessionStart", json.dumps(fresh.event("SessionStart")), root)
        return done.stdout

    assert "installing in the background" in start(checkout)
    eventually(lambda: fresh.address, 1200)
    assert "memem is on" in start(checkout)

    updated = shutil.copytree(checkout, fresh.path / "updated")
    (updated / "hooks" / "__init__.py").write_text('__version__ = "9.0.0"')
    start(updated)
    eventually(lambda: fresh.address.get("version") == "9.0.0")
    assert "9.0.0" in fresh.run(fresh.state / "venv/bin/memem", "--version").stdout
    assert (fresh.state / "bootstrap.log").read_text().count("core.txt") == 1


def test_without_a_recent_python_bootstrap_says_how_to_get_one(bare_home, checkout):
    (bare_home.bin / "dirname").symlink_to(program("dirname"))

    done = bare_home.run(checkout / "bootstrap.sh", "serve", PATH=str(bare_home.bin), MEMEM_VENV="")

    assert done.returncode == 1 and "Python 3.11 or newer" in done.stderr


def test_the_wheel_works_outside_the_checkout(fresh, checkout):
    uv, venv = require(program("uv"), "uv"), fresh.path / "venv"
    for command in (
        ["build", "--wheel", "--python", sys.executable, "-o", fresh.path, checkout],
        ["venv", "--python", sys.executable, venv],
        ["pip", "install", "-p", venv, fresh.path / f"memem-{__version__}-py3-none-any.whl"],
    ):
        done = fresh.run(uv, *command, timeout=1200)
        assert done.returncode == 0, done.stderr
    (fresh.project / "memories").mkdir()
    (fresh.project / "memories" / "__init__.py").write_text("raise SystemExit('theirs')")
    fresh.add_samples()

    def memem(*arguments):
        return fresh.run(venv / "bin" / "memem", *arguments, PYTHONPATH=os.curdir).stdout

    assert "this call was stopped" in memem("demo", "--no-serve")
    assert "new memories: 3" in memem("mine", "--history", "--yes")
    assert "single commit" in fresh.run(venv / "bin/python", "-m", "memem.server", "--recall", "commit").stdout
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))
    with browser.open(memem("open", "--print").strip()) as page:
        assert b"Latest memories" in page.read()
    assert [fresh.request("GET", f"/static/{name}")[0] for name in ("memem/memem.css", "admin/css/base.css")] == [
        200
    ] * 2


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_the_locks_resolve_to_wheels_for_linux_and_both_kinds_of_mac(fresh, python):
    uv = require(program("uv"), "uv")
    command = [uv, "pip", "install", "--dry-run", "--only-binary", ":all:", "--require-hashes", "--target", "nowhere"]
    locks = [f"--requirement={ROOT}/requirements/{name}.txt" for name in ("uv", "core", "semantic")]
    for platform in ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-apple-darwin"):
        target = ["--python", sys.executable, "--python-version", python, "--python-platform", platform]

        done = fresh.run(*command, *target, *locks, MACOSX_DEPLOYMENT_TARGET="14.0", timeout=1200)

        assert done.returncode == 0, done.stderr
        assert ("onnxruntime" in done.stderr) == ((python, platform) != ("3.14", "x86_64-apple-darwin"))


def test_the_git_url_installs_outside_the_checkout_and_runs_the_main_job(fresh, checkout):
    uv = require(program("uv"), "uv")
    source = fresh.repository("source")
    shutil.copytree(checkout, source, dirs_exist_ok=True)
    fresh.run("git", "add", ".", cwd=source).check_returncode()
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    fresh.run("git", *identity, "commit", "-qm", "All", cwd=source).check_returncode()

    done = fresh.run(uv, "tool", "install", "--python", sys.executable, f"git+{source.as_uri()}", timeout=1200)

    assert done.returncode == 0, done.stderr
    shutil.rmtree(source)
    memem = fresh.path / ".local" / "bin" / "memem"
    transcript = fresh.transcript("Remember that refunds always go through the ledger service.", "Understood.")
    assert "new memories: 1" in fresh.run(memem, "mine", transcript).stdout
    assert "ledger service" in fresh.run(memem, "brief", "how do refunds go through?", "--project", "shop").stdout
