"""The fault suite at full size, on Linux: python benchmarks/faults.py [SCENARIO...]

It needs the Claude Code CLI, which talks to a scripted API. The full and read-only disks need root.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import eventually, table, temporary_home

from tests.support import faults, writer_faults
from tests.support.model import Model
from tests.support.tools import claude_cli

NOT_RUN = "not run: it cannot mount a file system here"


@contextmanager
def scripted_home():
    with temporary_home() as home, Model() as model:
        home.add_claude(claude_cli(), model)
        home.env |= {"MEMEM_MINER_SETTLE_SECONDS": "0", "MEMEM_DAILY_CALLS": "5000"}
        home.json("setup")  # or the sessions would be from before installation
        yield home, model


def saves(home, model):
    faults.save_at_once(home, model, processes=8, each=50)
    return "all 400 are there, and one of the shared text"


def kills(home, model):
    return f"whole after killing {dict(faults.kill_at_random(home, model, kills=100))}"


def hooks(home, model):
    return "(MB, open files) went from {} to {}".format(*faults.call_hooks(home, model, sessions=20, calls=10_000))


@contextmanager
def small_disk(folder, size):
    """Yields whether it could be mounted."""
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def bad_disk(home, model):
    with small_disk(home.vault, "1m") as is_mounted:
        return _on_a_small_disk(home, model) if is_mounted else NOT_RUN


def _on_a_small_disk(home, model):
    home.notes.mkdir(parents=True)
    home.json("save", "The first note")
    texts = faults.keep_mining_busy(home, model, [0])
    subprocess.run(["dd", "if=/dev/zero", f"of={home.vault}/filler"], capture_output=True, check=False)
    assert "No space left" in home.memem("save", "On a full disk").stderr
    assert home.json("mine").items() >= {"waiting": 1, "failed": 0}.items()
    (home.vault / "filler").unlink()
    subprocess.run(["mount", "-o", "remount,ro", home.vault], check=True)
    assert "Read-only" in home.memem("save", "On a read-only disk").stderr
    assert "FAILING" in home.memem("doctor").stdout and home.json("recall", "first note")["results"]
    subprocess.run(["mount", "-o", "remount,rw", home.vault], check=True)
    home.serve()
    eventually(lambda: home.api("/status")["sessions"]["complete"], 120)
    faults.assert_whole(home, "The first note", *texts)
    assert len(model.inputs("extract")) == 1
    return "refused with the cause, recovered by itself, and paid once"


def killed_writers(home, model):
    writer_faults.furnish(home, model)
    kills = {}
    for name, writer in writer_faults.WRITERS.items():
        with tempfile.TemporaryDirectory() as spare:
            kills[name] = writer_faults.kill_at_each_moment(home, writer, Path(spare, "home"))
    return f"whole after each kill: {kills}"


def writers_on_a_full_disk(home, model):
    """The whole home is on the disk. With a little room left, a command gets further before it fails."""
    writer_faults.furnish(home, model)
    refusals = 0
    with tempfile.TemporaryDirectory() as spare:
        shutil.copytree(home.path, spare, symlinks=True, dirs_exist_ok=True)
        for writer in writer_faults.WRITERS.values():
            for room in (0, 40_000, 100_000):
                with small_disk(home.path, "16m") as is_mounted:
                    if not is_mounted:
                        return NOT_RUN
                    shutil.copytree(spare, home.path, symlinks=True, dirs_exist_ok=True)
                    refusals += _with_room(home, writer, room)
    return f"{refusals} refusals, each in one line with the cause; whole after each, and finished by a second run"


def _with_room(home, writer, room):
    filler = home.path / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(home.path).free - room))
    done = home.memem(*writer.command)
    filler.unlink()
    if done.returncode:
        refusals = done.stderr.splitlines() or [""]  # one for each note that it failed on
        assert all(re.match("memem: .*(No space|disk)", line) for line in refusals), done.stderr
    writer_faults.recover(home, writer)
    return bool(done.returncode)


def run(scenario):
    with scripted_home() as (home, model):
        return scenario.__name__, scenario(home, model)


if __name__ == "__main__":
    scenarios = [bad_disk, writers_on_a_full_disk, killed_writers, saves, hooks, kills]
    table(["Scenario", "Result"], (run(each) for each in scenarios if each.__name__ in sys.argv or not sys.argv[1:]))
