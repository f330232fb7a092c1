"""Recall quality, through the real server: python benchmarks/quality.py [FOLDER]

FOLDER holds corpus.jsonl and queries.jsonl. The default is the developer set, on which the gate was fitted;
fit_gate.py gives that set's cross-validated figures.
"""

import sys
from pathlib import Path

from harness import eventually, recall_sets, table, temporary_home

METRICS = ["hit@1", "hit@5", "delivered", "silent", "precision"]


def measure(corpus, queries, *, cues, semantic):
    with temporary_home(semantic=semantic) as home:
        recall_sets.write_notes(home.vault, corpus, cues=cues)
        search = home.json("sync", timeout=3600)["search"]
        if semantic and search["semantic"] != "on":
            sys.exit(f"There are no embeddings: {search['reason']}")
        home.serve()
        eventually(lambda: home.api("/status")["search"]["semantic"] != "loading")
        found = recall_sets.metrics(recall_sets.ask(home, queries))
    return [f"{found[name]:.3f}" if name in found else "" for name in METRICS]


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else recall_sets.DEVELOPER
    corpus, queries = (recall_sets.rows(folder / f"{name}.jsonl") for name in ("corpus", "queries"))
    with_cues = [True, False] if any(row.get("cues") for row in corpus) else [False]
    rows = (
        [cues, semantic, *measure(corpus, queries, cues=cues, semantic=semantic)]
        for semantic in (True, False)
        for cues in with_cues
    )
    table(["Cues", "Embeddings", *METRICS], rows)
