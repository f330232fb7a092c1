"""Whole sessions, on a small set that is model-written and model-labelled. It guards against losses, and no more."""

import pytest

from hooks import answers
from hooks.agents import claude_code
from memories.system import deferred
from memories.vault import rescan
from tests.support import recall_sets, replay
from tests.support.tools import ROOT

FOLDER = ROOT / "benchmarks" / "sets" / "replay"
CORPUS, SESSIONS = recall_sets.rows(FOLDER / "corpus.jsonl"), recall_sets.rows(FOLDER / "sessions.jsonl")


def send(event):
    deferred.run()
    return answers.respond(claude_code, event)


@pytest.mark.parametrize(("crowded", "warned"), [(False, 1), (True, 0.8)])
def test_needs_are_met_in_time_and_little_else_is_given(home, crowded, warned):
    unrelated = recall_sets.rows(recall_sets.DEVELOPER / "corpus.jsonl") if crowded else []
    corpus = replay.with_unrelated(CORPUS, unrelated)
    recall_sets.write_notes(home.vault, corpus)
    rescan.sync()

    found = replay.replay(send, home.path, corpus, SESSIONS).metrics()

    assert found["met"] >= 0.85 and found["warned"] >= warned and found["explained"] == 1, found
    assert found["precision"] >= 0.85 and found["silent"] >= 0.85, found


def test_a_note_that_answers_the_failing_call_itself_explains_it_but_is_no_warning(home):
    note = next(row for row in CORPUS if row["id"] == "n04")
    text = f"{recall_sets.note_id('n04')[:8]} {note['content']}"

    def before_tools(event):
        return {"hookSpecificOutput": {"additionalContext": text}} if event["hook_event_name"] == "PreToolUse" else {}

    failing_turn = SESSIONS[1] | {"turns": SESSIONS[1]["turns"][1:]}
    found = replay.replay(before_tools, home.path, CORPUS, [failing_turn]).metrics()

    assert (found["warned"], found["explained"], found["met"]) == (0, 1, 0)
