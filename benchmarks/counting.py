"""Counting what recurs, at scale: python benchmarks/counting.py [--search keywords]

Each session has eight prompts. One in four is among fifty usual requests, and the rest are each made only once.
"""

import argparse
import random

from harness import table, temporary_home

MEASURE = """
import time
from mining.habits import groups
started = time.process_time()
found = groups.of_project("shop", 3)
print(time.process_time() - started, len(found))
"""
SYLLABLES = ["car", "pet", "mon", "key", "sun", "set", "rain", "bow", "foot", "ball", "note", "book", "door", "bell"]


def prompt(chance):
    if chance.random() < 0.25:
        chance = random.Random(chance.randrange(50))
    one, two, three = ("".join(chance.choices(SYLLABLES, k=3)) for _ in range(3))
    return f"Move the {one} out of the {two} and into the {three}."


def count(home, sessions, chance):
    """Adds so many sessions. Returns the seconds of processor time that counting them takes, and the groups."""
    for _ in range(sessions):
        home.transcript(*[turn for _ in range(8) for turn in (prompt(chance), "It is done.")])
    home.json("mine", "--dry-run", timeout=3600)
    seconds, groups = home.memem("shell", "-v0", "-c", MEASURE, timeout=3600).stdout.split()
    return float(seconds), groups


def measure(semantic):
    for sessions in (500, 5000):
        with temporary_home(semantic=semantic) as home:
            chance = random.Random(0)
            seconds, groups = count(home, sessions, chance)
            yield f"{sessions:,}", seconds, count(home, 1, chance)[0], groups


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--search", choices=["embeddings", "keywords"], default="embeddings")
    semantic = parser.parse_args().search == "embeddings"
    table(["Sessions", "Seconds for all", "Seconds for one more", "Groups"], measure(semantic))
