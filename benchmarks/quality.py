"""Recall quality, through the real server: python benchmarks/quality.py [FOLDER [FILLER]]

FOLDER holds corpus.jsonl and queries.jsonl. The default is the developer set, on which the gate was fitted;
fit_gate.py gives that set's cross-validated figures. FILLER is a number of unrelated notes to search as well.
"""

import sys
from pathlib import Path

from harness import eventually, recall_sets, table, temporary_home

METRICS = ["hit@1", "hit@5", "delivered", "silent", "precision"]


def measure(corpus, queries, filler):
    with temporary_home(semantic=True) as home:
        recall_sets.write_notes(home.vault, recall_sets.filler(filler, ["general"]))
        for cues in [True, False] if any(row.get("cues") for row in corpus) else [False]:
            recall_sets.write_notes(home.vault, corpus, cues=cues)
            search = home.json("sync", timeout=None)["search"]
            if search["semantic"] != "on":
                sys.exit(f"There are no embeddings: {search['reason']}")
            for semantic in (True, False):
                found = _ask(home, queries, semantic)
                yield [cues, semantic, *(f"{found[name]:.3f}" if name in found else "" for name in METRICS)]


def _ask(home, queries, semantic):
    home.serve(MEMEM_SEMANTIC=str(int(semantic)))
    eventually(lambda: home.api("/status")["search"]["semantic"] != "loading", 600)
    found = recall_sets.metrics(recall_sets.ask(home, queries))
    home.json("stop")
    return found


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else recall_sets.DEVELOPER
    corpus, queries = (recall_sets.rows(folder / f"{name}.jsonl") for name in ("corpus", "queries"))
    table(["Cues", "Embeddings", *METRICS], measure(corpus, queries, int(sys.argv[2]) if sys.argv[2:] else 0))
