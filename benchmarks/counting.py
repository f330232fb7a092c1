"""Counting what recurs, at scale: python benchmarks/counting.py [--search keywords]

Each session has eight prompts. One in four is among fifty usual requests, and the rest are each made only once.
"""

import argparse

from harness import table, temporary_home

# It runs inside memem, and stores the sessions directly, since reading.py measures the reading.
MEASURE = """
import random, time, uuid
from django.utils import timezone
from mining.habits import counting
from mining.models import Message, Session

PARTS = "car pet mon key sun set rain bow foot ball note book door bell".split()
chance = random.Random(0)

def prompt():
    words = random.Random(chance.randrange(50)) if chance.random() < 0.25 else chance
    return "Move the {} out of the {} and into the {}.".format(*("".join(words.choices(PARTS, k=3)) for _ in range(3)))

for count in (SESSIONS, 1):
    sessions = Session.objects.bulk_create(Session(id=str(uuid.uuid4()), project_id="shop") for _ in range(count))
    Message.objects.bulk_create(
        Message(session=each, uuid=uuid.uuid4(), role="user", text=prompt(), said_at=timezone.now(), position=place)
        for each in sessions for place in range(8)
    )
    started = time.process_time()
    counting.of_project("shop", 3)
    print(time.process_time() - started)
"""


def measure(sessions, semantic):
    with temporary_home(semantic=semantic) as home:
        home.json("status")
        script = f"exec({MEASURE!r}, {{'SESSIONS': {sessions}}})"
        return [f"{sessions:,}", *map(float, home.memem("shell", "-v0", "-c", script, timeout=3600).stdout.split())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--search", choices=["embeddings", "keywords"], default="embeddings")
    semantic = parser.parse_args().search == "embeddings"
    table(["Sessions", "Seconds for all", "Seconds for one more"], (measure(each, semantic) for each in (500, 5000)))
