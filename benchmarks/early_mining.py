"""The calls that mining a rule at once adds: python benchmarks/early_mining.py FOLDER

FOLDER is laid out like `.claude/projects`. Each session is cut as the miner would have cut it live: after five quiet
minutes and when a piece is full, and then also after each urgent turn. Only calls to extract are counted.
"""

import argparse
import os
import shutil
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path

import django
from django.db import connection
from harness import table, temporary_home

QUIET = timedelta(minutes=5)


def calls_for(session, *, early):
    from mining.lessons import chunks, urgency

    turns = list(session.dialogue())
    calls, waiting = 0, []
    for turn, following in zip_longest(turns, turns[1:]):
        waiting.append(turn)
        is_prompt_next = following and following.role == "user" and following.kind in ("text", "command")
        # The agent's own long silences are tool calls, which keep the file changing.
        is_quiet = not following or (is_prompt_next and following.said_at - turn.said_at >= QUIET)
        is_full = sum(map(chunks.size_of, waiting)) > chunks.PIECE_CHARS
        if is_quiet or is_full or (early and is_prompt_next and any(map(urgency.is_urgent, waiting))):
            calls += chunks.Piece(waiting, []).is_real_dialogue
            waiting = []
    return calls


def measure():
    from mining.lessons import urgency
    from mining.models import Message, Session

    said = list(Message.objects.filter(role="user"))
    usual, early = (sum(calls_for(each, early=early) for each in Session.objects.all()) for early in (False, True))
    return [len(said), sum(map(urgency.is_urgent, said)), usual, early, f"{early / usual - 1:.0%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if not any(options.folder.glob("*/*.jsonl")):
        parser.error(f"{options.folder} has no PROJECT/SESSION.jsonl")
    with temporary_home() as home:
        shutil.copytree(options.folder, home.path / ".claude" / "projects")
        home.json("mine", "--history", "--dry-run", timeout=3600)
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        django.setup()
        connection.settings_dict["NAME"] = home.state / "memem.db"
        table(["The user's turns", "Urgent", "Calls", "With early mining", "Added"], [measure()])
