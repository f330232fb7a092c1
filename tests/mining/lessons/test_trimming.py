"""What the extractor is not sent."""

import pytest

from mining.lessons.trimming import text_to_send
from mining.models import Message
from tests.support.commands import run_json
from tests.support.mining import mine

LONG_CODE = "```python\n" + "zeppelin = inflate(zeppelin)\n" * 20 + "```"


@pytest.mark.parametrize(
    ("said", "sent"),
    [
        ("Now let me read the file.", ""),
        ("现在让我看看这个文件。", ""),
        ("Tests are cached on main. Let me run them again:", "Tests are cached on main."),
        ("It builds. Let me look. The lock file is stale.", "It builds. […]The lock file is stale."),
        ("Let me use git rm instead.", "Let me use git rm instead."),
        ("I'll keep the queue in Postgres. Agreed?", "I'll keep the queue in Postgres. Agreed?"),
        ("Seed it first:\n```sh\nmake seed\n```", "Seed it first:\n```sh\nmake seed\n```"),
        (f"Like this:\n{LONG_CODE}\nIt needs helium.", "Like this:\n[…]\nIt needs helium."),
    ],
)
def test_the_agents_announcements_and_long_code_are_cut(said, sent):
    assert text_to_send(Message(role="assistant", text=said)) == sent
    assert text_to_send(Message(role="user", text=said)) == said


@pytest.mark.parametrize(
    ("kind", "about", "is_whole"),
    [("report", "Explore", False), ("plan", "proposed", False), ("plan", "approved", True)],
)
def test_only_the_opening_of_a_report_or_a_proposal_is_sent(kind, about, is_whole):
    text = "The hangar is too small. " + "There is more to say. " * 100 + "The end."

    sent = text_to_send(Message(role="assistant", kind=kind, about=about, text=text))

    assert sent.startswith("The hangar is too small.") and (sent == text) == is_whole


def test_what_is_cut_can_still_be_searched(home, model):
    home.transcript("How do we launch the airship?", f"Like this:\n{LONG_CODE}\nIt needs helium.")

    mine()

    assert "helium" in str(model.inputs("extract")) and "zeppelin" not in str(model.inputs("extract"))
    assert "zeppelin" in str(run_json("transcripts", "zeppelin")["results"])


@pytest.mark.parametrize(
    ("turns", "calls"),
    [
        (["where were we?", "We were moving the invoices to their own table. " * 5], 0),
        (["run the tests", "Let me run them. All 42 pass.", "commit and push", "Pushed."], 0),
        (["提交一下", "已提交。"], 0),
        (
            [
                "run the tests",
                "They pass only with TZ=UTC, because the fixtures hold local times and the parser does not.",
            ],
            1,
        ),
        (["no tabs", "OK."], 1),
        (["never push", "OK."], 1),
        (["don't commit", "OK."], 1),
        (["用uv", "好。"], 1),
        (["不要提交", "好。"], 1),
        (["nie pushen", "Gut."], 1),
        (["タブ禁止", "はい"], 1),
    ],
)
def test_a_trivial_session_costs_no_call_but_the_shortest_rule_does(home, model, turns, calls):
    home.transcript(*turns)

    assert mine("--dry-run")["estimate"]["calls"] == calls
    assert mine().items() >= {"model_calls": calls, "waiting": 0}.items()
