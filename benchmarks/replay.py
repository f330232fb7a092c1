"""Recall in whole sessions, through the real server: python benchmarks/replay.py [FOLDER]

tests/support/replay.py describes the folder; the default is the small set that guards CI. Each set is replayed as it is
and with the developer set's notes added to every project, by keyword and with embeddings.
"""

import argparse
from pathlib import Path

from harness import eventually, recall_sets, table, temporary_home

from tests.support import replay

GUARD_SET = Path(__file__).parent / "sets" / "replay"


def measure(corpus, sessions, *, semantic):
    with temporary_home(semantic=semantic) as home:
        recall_sets.write_notes(home.vault, corpus)
        home.json("sync", timeout=3600)
        home.serve()
        search = eventually(lambda: _ready_search(home), 900)
        if semantic and search["semantic"] != "on":
            return ["no embedding model"] + [""] * (len(replay.METRICS) - 1)
        found = replay.replay(lambda event: home.api("/hooks", event), home.path, corpus, sessions).metrics()
        assert not (home.state / "hook-trouble").exists()
        return [found.get(name, "") for name in replay.METRICS]


def _ready_search(home):
    search = home.api("/status")["search"]
    return search["semantic"] != "loading" and not search["pending"] and search


def rows(folder, searches):
    corpus, sessions = recall_sets.rows(folder / "corpus.jsonl"), recall_sets.rows(folder / "sessions.jsonl")
    crowded = replay.with_unrelated(corpus, recall_sets.rows(recall_sets.DEVELOPER / "corpus.jsonl"))
    for search in searches:
        for notes in (corpus, crowded):
            yield [search, f"{len(notes):,}", *measure(notes, sessions, semantic=search == "embeddings")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=GUARD_SET)
    parser.add_argument("--search", choices=["embeddings", "keywords"], help="only this one")
    options = parser.parse_args()
    for name in ("corpus.jsonl", "sessions.jsonl"):
        if not (options.folder / name).is_file():
            parser.error(f"{options.folder} has no {name}")
    searches = [options.search] if options.search else ["embeddings", "keywords"]
    table(["Search", "Notes", *replay.METRICS], rows(options.folder, searches))
