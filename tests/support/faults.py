"""Fault scenarios with real processes. The tests run them small, and benchmarks/faults.py at full size."""

import json
import os
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.support.model import lesson
from tests.support.tools import ROOT, eventually

_SAVER = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from memem_site.cli import main
for text in sys.argv[1:]:
    main(["save", text, "--project", "saved", "--json"])
"""


def keep_mining_busy(home, model, sessions):
    """Each session teaches one lesson of its own."""
    model.replies["extract"] = lambda data: {"memories": [lesson(turn["text"]) for turn in data["dialogue"][::2]]}
    model.judges("add")
    texts = [f"Mined fact mk{number}x is about widget wd{number}x" for number in sessions]
    for text in texts:
        home.transcript(text, "Understood.")
    return texts


def assert_whole(home, *texts):
    """The vault and the mirror agree, and each text is in exactly one note."""
    status = home.json("sync")
    bodies = Counter(file.read_text("utf-8").rpartition("---\n")[2].strip() for file in home.notes.iterdir())
    assert {text: bodies[text] for text in texts if bodies[text] != 1} == {}
    assert (sum(status["memories"].values()), status["problems"]) == (bodies.total(), [])
    checks = {each["name"]: each["ok"] for each in json.loads(home.memem("doctor", "--json").stdout)["checks"]}
    assert checks["mirror"] and checks["database"]


def save_at_once(home, model, *, processes, each):
    mined = keep_mining_busy(home, model, range(3))
    home.serve()
    batches = [[f"Saved p{one}n{two}x" for two in range(each)] + ["The same text"] for one in range(processes)]
    with ThreadPoolExecutor(processes) as pool:
        savers = [pool.submit(home.run, sys.executable, "-c", _SAVER, *batch, timeout=900) for batch in batches]
        edits = 0
        while not all(saver.done() for saver in savers):
            home.note("by-hand", f"Edit {(edits := edits + 1)}", id="aaaa1111", cues=["x"])
            time.sleep(0.2)
    assert [saver.result().stderr for saver in savers] == [""] * processes
    eventually(lambda: home.api("/status")["sessions"]["complete"] == 3, 300)
    home.json("stop")
    assert_whole(home, *mined, *(text for batch in batches for text in batch), f"Edit {edits}")


def kill_at_random(home, model, *, kills):
    chance, texts, victims = random.Random(1), [], Counter()
    lifetimes = {"serve": 4, "work": 2.5, "--model": 0.6}
    server = None
    while victims.total() < kills:
        assert len(texts) < 40 * kills, "the processes to kill never run"
        number = len(texts)
        texts += keep_mining_busy(home, model, [number])
        server = server if server and server.poll() is None else home.serve()
        texts.append(f"Acknowledged ak{number}x")
        home.api("/memories", {"content": texts[-1], "project": "saved"})
        home.api("/hooks", home.event("SessionEnd"))
        role = min(lifetimes, key=victims.__getitem__)
        victim = server.pid if role == "serve" else _await_process(home, role)
        time.sleep(chance.uniform(0, lifetimes[role]))
        if victim and _kill(victim):
            victims[role] += 1
        else:  # it ended by itself first, on a quick machine
            lifetimes[role] *= 0.7
        if role == "serve":
            server.wait()
    server.kill()
    eventually(lambda: not home.processes())
    assert home.json("mine", "--retry", timeout=1800).items() >= {"waiting": 0, "failed": 0}.items()
    home.serve()
    eventually(lambda: not list(home.path.rglob(".memem-tmp-*")))
    home.json("stop")
    assert_whole(home, *texts)
    return victims


def call_hooks(home, model, *, sessions, calls):
    """Returns the server's memory in MB and its open files, after a warm-up and at the end."""
    for number in range(100):
        home.note(f"n{number}", f"Topic tp{number}x needs care.", project="shop", paths=[f"f{number}"], cues=["x"])
    keep_mining_busy(home, model, range(max(3, calls // 200)))
    server = home.serve()

    def session(id, count):
        for number in range(count):
            fields = {"prompt": f"tell me of topic tp{number % 100}x", "tool_input": {"file_path": f"f{number % 150}"}}
            name = ["UserPromptSubmit", "PreToolUse"][number % 2] if number % 50 else "SessionStart"
            home.api("/hooks", home.event(name, session_id=id, source="compact", **fields))

    sizes = []
    for count in (calls // sessions // 4, calls // sessions):
        with ThreadPoolExecutor(sessions) as pool:
            list(pool.map(session, map(str, range(sessions)), [count] * sessions))
        sizes.append((resident_mb(server.pid), len(list(Path(f"/proc/{server.pid}/fd").iterdir()))))
    eventually(lambda: home.api("/status")["sessions"]["complete"], 120)  # the hooks may be done first
    log = home.state / "server.log"
    assert not (home.state / "hook-trouble").exists() and not log.exists(), log.read_text()[-2000:]
    assert "locked" not in (home.state / "miner.log").read_text() and home.api("/status")["problems"] == []
    return sizes


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 10**6


def _kill(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _await_process(home, argument):
    deadline = time.monotonic() + 15
    while time.monotonic() < deadline:
        for pid in home.processes():
            with suppress(OSError):
                if argument.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                    return pid
        time.sleep(0.05)
    return None
