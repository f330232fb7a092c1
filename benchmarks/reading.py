"""Reading and scanning at scale, on Linux: python benchmarks/reading.py"""

import json
import os
import time

from harness import seconds, table, temporary_home

from memories.safety.injection import injection_reason
from memories.safety.redaction import clean

AWKWARD = ["password=", "sk-", "a", "ignore all ", "curl ", "发送密钥", "<private>", "://a:", "eyJ", " "]


def run(home, *arguments):
    """Seconds and peak MB of one command."""
    started = time.perf_counter()
    _, status, usage = os.wait4(home.spawn(*arguments, "--json").pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss // 1000


def beyond_start_up(home, *arguments):
    return "{:.1f} s, {} MB more memory".format(*(a - b for a, b in zip(run(home, *arguments), START_UP, strict=True)))


def huge_transcript():
    with temporary_home() as home:
        home.json("status")
        result = json.dumps({"type": "user", "message": {"content": [{"type": "tool_result", "content": "x " * 5000}]}})
        while (file := home.transcript("A question. " * 30, "An answer. " * 60, id="big")).stat().st_size < 2 * 10**8:
            with file.open("a") as opened:
                opened.write(f"{result}\n" * 10)
        yield "A 200 MB transcript, 1% of it prose", beyond_start_up(home, "transcripts", "none")


def many_sessions(count):
    with temporary_home() as home:
        home.json("status")
        for number in range(count):
            home.transcript(*[f"A turn about widget w{number}x. " * 20] * 10)
        yield f"Reading {count:,} sessions", beyond_start_up(home, "transcripts", "none")
        yield f"Scanning and searching {count:,} unchanged sessions", beyond_start_up(home, "transcripts", "widget w7x")


def scanning():
    for size in (100_000, 1_000_000):
        worst = max(seconds(lambda text: injection_reason(clean(text)), unit * (size // len(unit))) for unit in AWKWARD)
        yield f"The scanner on {size:,} awkward characters", f"{worst:.2f} s at worst"


if __name__ == "__main__":
    with temporary_home() as empty:
        START_UP = min(run(empty, "transcripts", "none") for _ in range(3))
    table(
        ["Job", "Cost"],
        (row for job in (huge_transcript(), *map(many_sessions, (500, 5000)), scanning()) for row in job),
    )
