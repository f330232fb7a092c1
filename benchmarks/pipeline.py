"""Mining and recall together: python benchmarks/pipeline.py FOLDER --replies REPLIES

It mines the earlier sessions of a set, replays the later ones, and scores the notes that they were given. FOLDER is a
set for replay.py that also has `transcripts/`: Claude Code's files, loose or in .tar.xz archives, and `index.jsonl`,
which gives each one's `file`, `project`, `started` and `part` ("earlier" or "later").

A reply that REPLIES lacks is asked of your own model, on your account, and kept there.
"""

import argparse
import json
import os
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from pathlib import Path

from harness import add_checkout_options, eventually, recall_sets, table, temporary_home
from mining_cost import chars_of
from recording import Recording

from tests.support import replay

DAY = 86_400
NOTES_A_REQUEST = 40
LABELLING = """You compare two lists of notes about a software project: `mined` and `labelled`.

For each mined note, give the ids of the labelled notes that it states: an agent that had read only the mined note would
do what the labelled one asks, or avoid its trap. It may use other words and leave out detail. A note that is only on
the same subject, that is about a single occasion, or that says the opposite does not state it. Many state none."""
_LABELS = {
    "type": "object",
    "properties": {"number": {"type": "integer"}, "states": {"type": "array", "items": {"type": "string"}}},
    "required": ["number", "states"],
}
LABELLING_SCHEMA = {
    "type": "object",
    "properties": {"notes": {"type": "array", "items": _LABELS}},
    "required": ["notes"],
}


def install_earlier_sessions(home, folder):
    """Each is moved into the folder in which its project is replayed, and dated, since the miner goes by date."""
    earlier = {row["file"]: row for row in recall_sets.rows(folder / "index.jsonl") if row["part"] == "earlier"}
    texts = {name: (folder / name).read_text("utf-8") for name in earlier if (folder / name).exists()}
    for archive in folder.glob("*.tar.xz"):
        with tarfile.open(archive) as opened:
            texts |= {each.name: opened.extractfile(each).read().decode() for each in opened if each.name in earlier}
    if lacking := earlier.keys() - texts.keys():
        raise SystemExit(f"{folder} lacks {min(lacking)}, which index.jsonl lists")
    for name, row in earlier.items():
        project = home.path / row["project"]
        project.mkdir(exist_ok=True)
        file = home.path / ".claude" / "projects" / row["project"] / Path(name).name
        file.parent.mkdir(parents=True, exist_ok=True)
        root = _root_of(texts[name])
        file.write_text(texts[name].replace(root, str(project)) if root else texts[name], "utf-8")
        started = datetime.fromisoformat(row["started"]).timestamp()
        os.utime(file, (started, started))
    return len(earlier)


def _root_of(transcript):
    """The folder in which it began, or the highest above that one that it went to."""
    folders = [cwd for line in transcript.split("\n") if line.strip() and (cwd := json.loads(line).get("cwd"))]
    return min((each for each in folders if Path(folders[0]).is_relative_to(each)), key=len, default="")


def mine(home, recording):
    """Returns the active notes."""
    home.add_model(recording)
    home.env |= {"MEMEM_DAILY_CALLS": "100000", "MEMEM_MODEL_TIMEOUT_SECONDS": "600"}
    report = home.json("mine", "--history", "--yes", timeout=DAY)
    if recording.errors or report["waiting"] or report["failed"]:
        raise SystemExit("\n".join(recording.errors) or f"Not every session was mined: {report}")
    home.json("mine", "--pause")
    with closing(sqlite3.connect(home.state / "memem.db")) as database:
        database.row_factory = sqlite3.Row
        query = "SELECT id, project, title, content FROM memories_memory WHERE status = 'active' ORDER BY 2, 3, 4"
        return [dict(row) for row in database.execute(query)]


def label(notes, corpus, recording):
    """Gives each mined note its `states`: the labelled notes that the model finds in it."""

    def ask(batch):
        project = batch[0]["project"]
        offered = [row for row in corpus if "general" in (project, row["project"]) or row["project"] == project]
        data = {
            "mined": [{"number": number, **_text_of(note)} for number, note in enumerate(batch, 1)],
            "labelled": [{"id": row["id"], **_text_of(row)} for row in offered],
        }
        reply = recording.reply_to(LABELLING, json.dumps(data, ensure_ascii=False, indent=0), LABELLING_SCHEMA)
        states = {each["number"]: each["states"] for each in json.loads(reply)["notes"]} if reply else {}
        for number, note in enumerate(batch, 1):
            note["states"] = [row["id"] for row in offered if row["id"] in states.get(number, [])]

    batches = []
    for project in sorted({note["project"] for note in notes}):
        own = [note for note in notes if note["project"] == project]
        batches += [own[start : start + NOTES_A_REQUEST] for start in range(0, len(own), NOTES_A_REQUEST)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, batches))


def _text_of(note):
    return {"title": note["title"], "content": note["content"]}


def stop_if_unanswered(recording):
    if recording.unanswered:
        files = recording.write_unanswered()
        print(f"{len(files)} unanswered. Write a NAME.answer.json beside each, and run this again.", *files, sep="\n")
        raise SystemExit(3)


def replay_later_sessions(home, notes, sessions, *, semantic):
    home.serve()
    eventually(lambda: (now := home.api("/status")["search"])["semantic"] != "loading" and not now["pending"], 900)
    if semantic and home.api("/status")["search"]["semantic"] != "on":
        raise SystemExit("There is no embedding model. Use --search keywords.")
    tally = replay.replay(lambda event: home.api("/hooks", event), home.path, notes, sessions)
    assert not (home.state / "hook-trouble").exists()
    return tally


def measure(options):
    corpus, sessions = (recall_sets.rows(options.folder / name) for name in ("corpus.jsonl", "sessions.jsonl"))
    semantic = options.search == "embeddings"
    with (
        temporary_home(semantic=semantic, checkout=options.checkout, python=options.python) as home,
        Recording(options.replies, options.missing, home.path) as recording,
    ):
        mined = install_earlier_sessions(home, options.folder / "transcripts")
        notes = mine(home, recording)
        stop_if_unanswered(recording)
        label(notes, corpus, recording)
        stop_if_unanswered(recording)
        tally = replay_later_sessions(home, notes, sessions, semantic=semantic)
    details = {"notes": notes, "by_note": tally.by_note, "given": tally.given}
    (options.replies / "details.json").write_text(json.dumps(details, ensure_ascii=False, indent=1), "utf-8")
    unlabelled = {note["id"] for note in notes if not note["states"]}
    return {
        "Sessions mined": mined,
        "Calls": len(recording.messages),
        "Characters sent": f"{sum(chars_of(each.body) for each in recording.messages):,}",
        "Notes": len(notes),
        "Labelled notes learned": f"{len({id for note in notes for id in note['states']})} of {len(corpus)}",
        **dict.fromkeys(replay.METRICS, ""),
        **tally.metrics(),
        "wrong, with no label": sum(id in unlabelled for _, id, _ in tally.given),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replies", type=Path, required=True, help="the folder of recorded replies")
    parser.add_argument(
        "--missing",
        choices=["ask", "write", "wait"],
        default="ask",
        help="for a reply that is not recorded: ask your model; write all such requests to files and exit with 3; "
        "or write one and wait for its answer",
    )
    parser.add_argument("--search", choices=["embeddings", "keywords"], default="embeddings")
    add_checkout_options(parser)
    options = parser.parse_args()
    for name in ("corpus.jsonl", "sessions.jsonl", "transcripts/index.jsonl"):
        if not (options.folder / name).is_file():
            parser.error(f"{options.folder} has no {name}")
    try:
        table(["Measure", "Result"], measure(options).items())
    except ValueError as error:
        raise SystemExit(str(error)) from error
