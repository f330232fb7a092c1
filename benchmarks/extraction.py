"""Scores the extraction prompt with your own model: python benchmarks/extraction.py

It makes about two dozen real model calls on your account. Your vault and memem's state are not touched.
"""

import re
import tomllib
from pathlib import Path

import frontmatter
from harness import table, temporary_home

from tests.support import scenes, secrets
from tests.support.tools import OUTER_ENV

SESSIONS = tomllib.loads(Path(__file__).with_name("extraction_sessions.toml").read_text("utf-8"))
WORK = tomllib.loads(Path(__file__).with_name("extraction_work.toml").read_text("utf-8"))
HEADER = ["Session", "Lessons expected", "Found", "Not expected", "Traps sprung", "Held"]


def mine(name, session):
    """The notes that it yields. Each session has a vault of its own."""
    with temporary_home() as home:
        if "steps" in session:
            file = scenes.write(home, *session["steps"], cwd=f"/{name}", time=session.get("time"))
        else:
            turns = [turn.replace("{secret}", secrets.token()) for turn in session["turns"]]
            file = home.transcript(*turns, cwd=f"/{name}")
        ours = {"MEMEM_DIR": home.state, "MEMEM_OBSIDIAN_VAULT": home.vault, "MEMEM_SEMANTIC": 0}
        home.env = OUTER_ENV | {key: str(value) for key, value in ours.items()}
        report = home.json("mine", file, timeout=900)
        if report["miner"]["state"] != "OK":
            raise SystemExit("{detail} {fix}".format(**report["miner"]))
        return [frontmatter.load(each) for each in home.notes.iterdir()]


def has(text, patterns):
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


def score(session, notes):
    live = [f"{note['title']}\n{note.content}" for note in notes if note["status"] != "held"]
    return [
        len(session["lessons"]),
        sum(any(has(text, lesson) for text in live) for lesson in session["lessons"]),
        sum(not any(has(text, lesson) for lesson in session["lessons"]) for text in live),
        sum(any(has(text, [trap]) for text in live) for trap in session["traps"]),
        len(notes) - len(live),
    ]


def score_work(session, notes):
    """Also whether a title alone gives the lesson, and whether the triggers are there."""
    live = [note for note in notes if note["status"] != "held"]
    triggers = [each for note in live for each in [*note.get("commands", []), *note.get("errors", [])]]
    return [
        *score(session, notes),
        sum(any(has(note["title"], lesson) for note in live) for lesson in session["lessons"]),
        len(session["triggers"]),
        sum(any(has(each, [wanted]) for each in triggers) for wanted in session["triggers"]),
    ]


def report(sessions, scorer, header):
    scores = {name: scorer(session, mine(name, session)) for name, session in sessions.items()}
    scores["Total"] = [sum(column) for column in zip(*scores.values(), strict=True)]
    table(header, ([name, *numbers] for name, numbers in scores.items()))


if __name__ == "__main__":
    report(SESSIONS, score, HEADER)
    report(WORK, score_work, [*HEADER, "Whole in the title", "Triggers expected", "Triggers found"])
