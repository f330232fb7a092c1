"""What mining sends, in characters and calls a session: python benchmarks/mining_cost.py FOLDER

FOLDER is laid out like `.claude/projects`. A scripted server answers, so nothing leaves the machine. It finds a lesson
in one in eight of the user's longer turns, chosen by their text, so that every version has the same notes to reconcile.
"""

import argparse
import json
import shutil
import zlib
from collections import Counter
from pathlib import Path

from harness import add_checkout_options, input_of, table, temporary_home

from tests.support.chat_server import ChatServer
from tests.support.mock_api import Reply
from tests.support.model import lesson


class ScriptedExtractor(ChatServer):
    def _choose(self, request):
        data = input_of(request.body)
        said = [turn["text"][:200] for turn in data.get("dialogue", []) if turn["from"] == "user"]
        lessons = [text for text in said if len(text) > 60 and text[0].isalpha() and zlib.crc32(text.encode()) % 8 == 0]
        verdicts = [{"number": each["number"], "action": "add"} for each in data.get("candidates", [])]
        reply = {"memories": list(map(lesson, lessons)), "verdicts": verdicts, "notes": [], "statements": []}
        return Reply(json.dumps(reply))


def purpose_of(body):
    data = input_of(body)
    return "Extracting" if "dialogue" in data else "Reconciling" if "candidates" in data else "Other"


def chars_of(body):
    """All that the model reads: the instructions, the input and the reply's schema."""
    return sum(len(each["content"]) for each in body["messages"]) + len(json.dumps(body.get("response_format", "")))


def mine(folder, checkout, python):
    """Returns the requests that mining the folder makes, and what memem estimated beforehand."""
    with temporary_home(checkout=checkout, python=python) as home, ScriptedExtractor() as server:
        shutil.copytree(folder, home.path / ".claude" / "projects")
        home.add_model(server)
        home.env |= {"MEMEM_DAILY_CALLS": "100000", "MEMEM_MINER_SETTLE_SECONDS": "0"}
        report = home.json("mine", "--history", "--yes", timeout=7200)
        if report["waiting"] or report["failed"]:
            raise SystemExit(f"Not every session was mined: {report}")
        return [each.body for each in server.messages], report["estimate"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--requests", type=Path, help="also write every request to this file, one a line")
    add_checkout_options(parser)
    options = parser.parse_args()
    sessions = len(list(options.folder.glob("*/*.jsonl")))
    if not sessions:
        parser.error(f"{options.folder} has no PROJECT/SESSION.jsonl")
    bodies, estimate = mine(options.folder, options.checkout, options.python)
    if options.requests:
        options.requests.write_text("".join(f"{json.dumps(body)}\n" for body in bodies))
    calls, chars = Counter(), Counter()
    for body in bodies:
        for row in (purpose_of(body), "All"):
            calls[row] += 1
            chars[row] += chars_of(body)
    table(
        [f"{sessions} sessions", "Calls", "Characters", "Calls a session", "Characters a session"],
        (
            [row, calls[row], f"{chars[row]:,}", calls[row] / sessions, f"{chars[row] // sessions:,}"]
            for row in ("Extracting", "Reconciling", "Other", "All")
        ),
    )
    print("\nmemem's estimate for extracting was {calls:,} calls and {tokens:,} tokens.".format(**estimate))
