"""Scores the extraction prompt with your own `claude`: python benchmarks/extraction.py

It makes about a dozen real model calls on your account. Your vault and memem's state are not touched.
"""

import re
import tomllib
from pathlib import Path

from harness import table, temporary_home

from tests.support import secrets
from tests.support.tools import OUTER_ENV

SESSIONS = tomllib.loads(Path(__file__).with_name("extraction_sessions.toml").read_text("utf-8"))


def mine(name, turns):
    """The text and status of each memory. Each session has a vault of its own."""
    with temporary_home() as home:
        file = home.transcript(*(turn.replace("{secret}", secrets.token()) for turn in turns), cwd=f"/{name}")
        ours = {"MEMEM_DIR": home.state, "MEMEM_OBSIDIAN_VAULT": home.vault, "MEMEM_SEMANTIC": 0}
        home.env = OUTER_ENV | {key: str(value) for key, value in ours.items()}
        report = home.json("mine", file, timeout=900)
        if report["miner"]["state"] != "OK":
            raise SystemExit("{detail} {fix}".format(**report["miner"]))
        notes = [each.read_text("utf-8").split("\n---\n", 1) for each in home.notes.iterdir()]
        return [(re.search(r"title: (.*)", front)[1] + body, "status: held" in front) for front, body in notes]


def score(session, memories):
    def has(text, patterns):
        return all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)

    live = [text for text, held in memories if not held]
    return [
        len(session["lessons"]),
        sum(any(has(text, lesson) for text in live) for lesson in session["lessons"]),
        sum(not any(has(text, lesson) for lesson in session["lessons"]) for text in live),
        sum(any(has(text, [trap]) for text in live) for trap in session["traps"]),
        len(memories) - len(live),
    ]


if __name__ == "__main__":
    scores = {name: score(session, mine(name, session["turns"])) for name, session in SESSIONS.items()}
    scores["Total"] = [sum(column) for column in zip(*scores.values(), strict=True)]
    header = ["Session", "Lessons expected", "Found", "Not expected", "Traps sprung", "Held"]
    table(header, ([name, *numbers] for name, numbers in scores.items()))
