"""The benchmarks of mining: the whole pipeline with recorded replies, and the cost."""

import json
import sys

import pytest

from tests.support.mock_api import Reply
from tests.support.model import lesson
from tests.support.tools import ROOT

RULE = "Always open pull requests as drafts"
LESSONS = {"memories": [lesson(RULE, kind="convention")]}
LABELS = {"notes": [{"number": 1, "states": ["drafts"]}]}


@pytest.fixture
def run(home):
    """Runs the pipeline on a set whose later session needs two notes. The earlier one teaches one of them."""
    folder = home.path / "set"
    (folder / "transcripts").mkdir(parents=True)
    home.transcript(f"{RULE}, in /work/shop too", "Yes.", cwd="/work/shop").rename(folder / "transcripts" / "a.jsonl")
    turn = {"prompt": "open a pull request", "needed": ["drafts", "lint"], "acceptable": [], "tools": []}
    files = {
        "transcripts/index": [{"file": "a.jsonl", "project": "shop", "started": "2026-01-05", "part": "earlier"}],
        "corpus": [{"id": id, "project": "shop", "title": id, "content": id} for id in ("drafts", "lint")],
        "sessions": [{"id": "later", "project": "shop", "turns": [turn]}],
    }
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = [sys.executable, ROOT / "benchmarks" / "pipeline.py", folder, "--search", "keywords"]
    return lambda *flags: home.run(*command, "--replies", home.path / "replies", *flags, timeout=600)


def test_requests_are_written_to_files_and_their_answers_are_scored(home, run):
    for kind, answer in [("dialogue", LESSONS), ("mined", LABELS)]:
        done = run("--missing", "write")
        assert done.returncode == 3, done.stderr
        [request] = (home.path / "replies").glob(f"{kind}-*.request.md")
        assert RULE in request.read_text()
        request.with_name(request.name.replace("request.md", "answer.json")).write_text(json.dumps(answer))

    done = run("--missing", "write")

    assert "| Labelled notes learned | 1 of 2 |" in done.stdout and "| met | 0.50 |" in done.stdout, done.stderr


def test_the_configured_models_replies_are_paid_for_once(model, run):
    model.extracts(*LESSONS["memories"])
    model.script.append(Reply(json.dumps(LABELS), when="labelled"))

    first, second = run(), run()

    assert "| met | 0.50 |" in first.stdout and second.stdout == first.stdout, first.stderr
    assert len(model.messages) == 2


def test_the_cost_benchmark_counts_calls_a_session(home):
    for rule in (RULE, "Never squash a merge"):
        home.transcript(rule, "Yes.")

    done = home.run(sys.executable, ROOT / "benchmarks" / "mining_cost.py", home.path / ".claude" / "projects")

    assert "| Extracting | 1 |" in done.stdout and "| 0.50 |" in done.stdout, done.stderr
