"""Time and memory, on Linux: python benchmarks/cost.py [NOTES...]    (default: 1000 10000 100000)"""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from harness import eventually, large_vault, recall_sets, seconds, table, temporary_home

from tests.support.faults import keep_mining_busy, resident_mb
from tests.support.home import HOOKS
from tests.support.model import Model
from tests.support.tools import ROOT, claude_cli

QUERIES = recall_sets.rows(recall_sets.DEVELOPER / "queries.jsonl")
REALLY_EMBEDDED = 1000  # the other notes borrow these vectors, which saves half an hour and changes no timing
RULES = 200  # of the notes with commands, so many have a condition
IDLE_SECONDS = 65  # long enough to hold a sweep of the vault


def measure(notes):
    with temporary_home(semantic=True) as home:
        start_up = min(seconds(home.json, "sync", MEMEM_SEMANTIC="0") for _ in range(4))
        large_vault(home, notes - notes // 10)
        _add_traps(home, notes // 10)
        first = seconds(home.json, "sync", MEMEM_SEMANTIC="0", timeout=3600)
        again = min(seconds(home.json, "sync", MEMEM_SEMANTIC="0") for _ in range(3)) - start_up
        found = {"`sync` from nothing": f"{first:.1f} s", "`sync` with no change, beyond start-up": f"{again:.2f} s"}
        found["Server memory, keywords only"] = _keyword_memory(home)

        home.serve()
        eventually(lambda: _embedded(home) >= min(notes, REALLY_EMBEDDED) // 4, 900)
        found["Prompt hook while embedding"] = _prompt_hook(home, "busy", QUERIES[:40])
        eventually(lambda: _embedded(home) >= min(notes, REALLY_EMBEDDED), 900)
        home.json("stop")
        _borrow_vectors(home)
        pid = _serve_until_quiet(home)
        found["Prompt hook"] = _prompt_hook(home, "quiet", QUERIES)
        files = [home.event("PreToolUse", tool_input={"file_path": f"{home.project}/{n}.md"}) for n in range(150)]
        found["File hook with nothing to say"] = _against_bare_python(home, files)
        found |= _command_hooks(home)
        found["Server memory with embeddings"] = f"{resident_mb(pid)} MB"
        found["Idle server"] = _idle_share(pid)
        texts = [{"content": f"{each['query'][:300]} (saved)", "project": each["project"]} for each in QUERIES[:60]]
        found["One save"] = f"{1000 * statistics.median(seconds(home.api, '/memories', each) for each in texts):.0f} ms"
        home.json("stop")
        found["Prompt hook while mining"] = _while_mining(home)
        return found


def _command_hooks(home):
    """With nothing to say."""
    call = {"tool_name": "Bash", "tool_input": {"command": "cd api && git status && go vet ./... 2>&1 | tail -20"}}
    line = 'ok  \tshop/api/orders\t0.41s\t"cached"\n'
    found = {"Bash hook, before": _against_bare_python(home, [home.event("PreToolUse", **call)] * 150)}
    for name, lines in (("after", 20), ("after 2 MB of output", 2_000_000 // len(line))):
        after = home.event("PostToolUse", tool_response={"stdout": line * lines, "stderr": ""}, **call)
        found[f"Bash hook, {name}"] = _against_bare_python(home, [after] * 100)
    return found


def _add_traps(home, count):
    rows = list(recall_sets.filler(count, ["general"]))
    for number, row in enumerate(rows):
        row["id"], row["kind"] = f"trap-{number}", "fix"
        row["content"] += f" (trap {number})"
        row["commands"] = [f"{('git', 'go', 'make')[number % 3]} task{number}"]
        row["errors"] = [f"cannot open widget{number}: bad handle" if number % 4 else f"E{number:04}X"]
        if number < RULES:
            row |= {"kind": "convention", "guard": number % 2 == 0, "must_run": ["make lint"], "paths": ["*.go"]}
    recall_sets.write_notes(home.vault, rows)


def _while_mining(home):
    """Through the real CLI and the scripted API, which answers at once and so keeps the miner at its busiest."""
    if not claude_cli():
        return "needs claude"
    with Model() as model:
        home.add_claude(claude_cli(), model)
        keep_mining_busy(home, model, range(450))  # enough to outlast the timing in the largest vault
        # Started by hand, as a server that the launcher starts lends its key to no session.
        home.serve(MEMEM_MINER_SETTLE_SECONDS="0", MEMEM_DAILY_CALLS="1000")
        eventually(lambda: home.api("/status")["search"]["semantic"] != "loading", 900)
        eventually(lambda: model.messages, 300)
        timing = _prompt_hook(home, "mining", QUERIES)
        assert home.api("/status")["sessions"]["waiting"]
        home.json("stop")
    return timing


def _serve_until_quiet(home, **env):
    """Starts it through the launcher, as a session does, and returns its pid."""
    home.json("open", "--print", **env)
    eventually(
        lambda: (search := home.api("/status")["search"])["semantic"] != "loading" and not search["pending"], 900
    )
    eventually((home.state / "backup.db").exists, 900)
    time.sleep(8)
    return home.address["pid"]


def _keyword_memory(home):
    pid = _serve_until_quiet(home, MEMEM_SEMANTIC="0")
    _prompt_hook(home, "keywords", QUERIES)
    size = resident_mb(pid)
    home.json("stop")
    return f"{size} MB"


def _prompt_hook(home, name, queries):
    """Half are a session's first prompt, and half its second."""
    events = [
        home.event("UserPromptSubmit", session_id=f"{name}{n // 2}", cwd=f"/{each['project']}", prompt=each["query"])
        for n, each in enumerate(queries)
    ]
    for event in events[::2]:
        _run_hook(home, event | {"hook_event_name": "SessionStart", "source": "startup"})
    return _against_bare_python(home, events)


def _run_hook(home, event):
    """Returns the seconds that it takes, as `hooks.json` runs it."""
    command = HOOKS[event["hook_event_name"]][0]["hooks"][0]["command"]
    return _seconds_of(home, command, shell=True, input=json.dumps(event).encode())


def _seconds_of(home, command, **options):
    env = home.env | {"CLAUDE_PLUGIN_ROOT": str(ROOT)}
    return seconds(subprocess.run, command, env=env, capture_output=True, check=True, **options)


def _against_bare_python(home, events):
    hooks, bare = [], []
    for event in events:
        hooks.append(_run_hook(home, event))
        bare.append(_seconds_of(home, [sys.executable, "-I", "-S", "-c", "pass"]))
    assert not (home.state / "hook-trouble").exists()
    median, p95, unit = statistics.median(hooks), statistics.quantiles(hooks, n=20)[-1], statistics.median(bare)
    return f"{1000 * median:.0f} ms ({median / unit:.1f}×), p95 {1000 * p95:.0f} ms ({p95 / unit:.1f}×)"


def _embedded(home):
    with closing(sqlite3.connect(home.state / "memem.db", timeout=30)) as database:
        return database.execute("SELECT count(*) FROM memories_embedding").fetchone()[0]


def _borrow_vectors(home):
    with closing(sqlite3.connect(home.state / "memem.db")) as database, database:
        database.execute(
            "INSERT OR IGNORE INTO memories_embedding (model, text_hash, vector) SELECT e.model, m.text_hash, e.vector"
            " FROM memories_memory AS m JOIN memories_embedding AS e ON e.id = m.key % ? + 1",
            [REALLY_EMBEDDED],
        )


def _idle_share(pid):
    def used():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(IDLE_SECONDS)
    return f"{100 * (used() - before) / IDLE_SECONDS:.1f}% of a core"


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [1000, 10_000, 100_000]
    results = [measure(size) for size in sizes]
    table(
        ["Notes", *(f"{size:,}" for size in sizes)], ([name, *(each[name] for each in results)] for name in results[0])
    )
