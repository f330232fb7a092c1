"""Fits the gate's weights, and cross-validates them by project: python benchmarks/fit_gate.py [FOLDER...]

Copy the two dictionaries that it prints into recall/gate.py.
"""

import os
import random
import sys
from collections import defaultdict
from pathlib import Path

import django
import numpy as np
from django.conf import settings
from harness import recall_sets, table, temporary_home

from recall import gate

MODELS = {"WITH_MEANING": gate.WITH_MEANING, "KEYWORDS_ONLY": gate.KEYWORDS_ONLY}
VAULT_WEIGHTS = {"as given": 1.0, "3 to 9 notes": 0.4, "2,000 more notes": 0.5}
ACCEPTABLE_WEIGHT = 0.3  # such a memory does no harm, but is not what the prompt needed
# Most real prompts need no memory, unlike most of a test set's; and a large vault has more notes to be wrong with.
SILENCE_WEIGHTS = {"as given": 2.0, "3 to 9 notes": 2.0, "2,000 more notes": 4.0}


def vaults(corpus, queries):
    yield "as given", corpus, queries
    yield "2,000 more notes", [*corpus, *recall_sets.filler(2000, ["general"])], queries
    by_project = defaultdict(list)
    for row in corpus:
        by_project[row["project"]] += [row] * (row["status"] == "active")
    for seed in range(8):
        chance = random.Random(seed)
        sizes = {project: 1 if project == "general" else chance.choice([2, 4, 8]) for project in sorted(by_project)}
        kept = [row for project, size in sizes.items() for row in chance.sample(by_project[project], size)]
        ids = {row["id"] for row in kept}
        asked = [query | {"relevant": sorted(ids.intersection(query["relevant"]))} for query in queries]
        unanswered = [each for each in asked if not ids.intersection(each["relevant"] + each["acceptable"])]
        yield "3 to 9 notes", kept, [each for each in asked if each["relevant"]] + unanswered[seed % 4 :: 4]


def observe(home, folder):
    """For each query in each setting, the signals of its five best matches."""
    from memories.search import semantic
    from memories.vault import rescan

    corpus, queries = (recall_sets.rows(folder / f"{name}.jsonl") for name in ("corpus", "queries"))
    name = "developer" if folder == recall_sets.DEVELOPER else folder.name
    for vault, notes, asked in vaults(corpus, queries):
        for file in home.notes.glob("*.md"):
            file.unlink()
        for cues in (True, False):
            recall_sets.write_notes(home.vault, notes, cues=cues)
            rescan.sync()
            settings.MEMEM = settings.MEMEM.model_copy(update={"semantic": True})
            if not semantic.start(download=True, embed=None):
                sys.exit(f"There are no embeddings: {semantic.describe().reason}")
            for by_meaning in (True, False):
                settings.MEMEM = settings.MEMEM.model_copy(update={"semantic": by_meaning})
                yield from (((vault, name, cues, by_meaning), query, _candidates(query)) for query in asked)


def _candidates(query):
    from recall import ranking

    ranked = ranking.rank(query["query"], query["project"], most=2 * gate.MOST)
    found = [(each.memory.short_id, each.signals) for each in ranked if "too little" not in each.objection]
    return sorted(found, key=lambda each: each[1]["behind"])[:5]


def set_up_django(home):
    os.environ.clear()
    os.environ.update(home.env, DJANGO_SETTINGS_MODULE="memem_site.settings")
    django.setup()
    from memem_site import database
    from memem_site.config import load_config

    settings.MEMEM = load_config()  # the harness has read the settings once, for a throw-away HOME of its own
    home.state.mkdir(exist_ok=True)
    database.prepare()


def fit(observations, model):
    """Weighted logistic regression by Newton's method."""
    rows, labels, weights = [], [], []
    for (vault, _, _, semantic), query, candidates in observations:
        relevant, acceptable = (recall_sets.short_ids(query[key]) for key in ("relevant", "acceptable"))
        for id, signals in candidates:
            if _model_for(signals) == model and semantic == (model == "WITH_MEANING"):
                rows.append([(signals | {"bias": 1})[name] for name in MODELS[model]])
                labels.append(id in relevant | acceptable)
                weight = (ACCEPTABLE_WEIGHT if id in acceptable else 1) * (1 if relevant else SILENCE_WEIGHTS[vault])
                weights.append(VAULT_WEIGHTS[vault] * weight)
    x, y, w = np.array(rows), np.array(labels), np.array(weights)
    fitted, ridge = np.zeros(x.shape[1]), 0.05 * np.diag([name != "bias" for name in MODELS[model]])
    for _ in range(40):
        p = (1 + np.tanh(x @ fitted / 2)) / 2
        curvature = (x * (w * p * (1 - p))[:, None]).T @ x + ridge
        fitted -= np.linalg.solve(curvature, x.T @ (w * (p - y)) + ridge @ fitted) / 2
    return {name: round(float(value), 2) for name, value in zip(MODELS[model], fitted, strict=True)}


def cross_validate(observations):
    results = defaultdict(list)
    for project in sorted({query["project"] for _, query, _ in observations}):
        others = [each for each in observations if each[1]["project"] != project]
        fitted = {model: fit(others, model) for model in MODELS}
        for setting, query, candidates in (each for each in observations if each[1]["project"] == project):
            sure = {id: gate.confidence(signals, fitted[_model_for(signals)]) for id, signals in candidates}
            surest = sorted(sure, key=sure.get, reverse=True)
            by_meaning = {id: "meaning" in signals for id, signals in candidates}
            injected = [id for place, id in enumerate(surest) if sure[id] >= gate.bar(place, by_meaning=by_meaning[id])]
            results[setting].append((query, [], injected[: gate.MOST]))
    for setting in sorted(results, reverse=True):
        found = recall_sets.metrics(results[setting])
        yield [*setting, *(f"{found.get(name, 0):.3f}" for name in ("delivered", "silent", "precision"))]


def _model_for(signals):
    return next(name for name, weights in MODELS.items() if weights is gate.weights_for(signals))


if __name__ == "__main__":
    folders = list(map(Path, sys.argv[1:])) or [recall_sets.DEVELOPER, Path(__file__).parent / "sets" / "second"]
    with temporary_home(semantic=True) as home:
        set_up_django(home)
        observations = [each for folder in folders for each in observe(home, folder)]
    table(["Vault", "Set", "Cues", "Embeddings", "delivered", "silent", "precision"], cross_validate(observations))
    for model in MODELS:
        print(f"{model} = {fit(observations, model)}")
