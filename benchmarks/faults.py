"""The fault suite at full size, on Linux: python benchmarks/faults.py

It needs the Claude Code CLI, which talks to a scripted API. The full and read-only disks need root.
"""

import os
import subprocess
from contextlib import contextmanager

from harness import eventually, table, temporary_home

from tests.support import faults
from tests.support.model import Model
from tests.support.tools import claude_cli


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


def bad_disk(home, model):
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", home.vault]).returncode:
        return "not run: it cannot mount a file system here"
    try:
        return _on_a_small_disk(home, model)
    finally:
        subprocess.run(["umount", "--lazy", home.vault], check=True)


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


def run(scenario):
    with scripted_home() as (home, model):
        return scenario.__name__, scenario(home, model)


if __name__ == "__main__":
    table(["Scenario", "Result"], map(run, [bad_disk, saves, hooks, kills]))
