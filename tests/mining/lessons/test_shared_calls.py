"""Small sessions of one project share their calls, and stay sessions of their own in all else."""

import pytest

from memories.models import Memory
from mining.lessons import reconcile
from mining.models import Session
from mining.sessions import messages
from tests.support.commands import run_json
from tests.support.mining import mine
from tests.support.mock_api import Reply
from tests.support.model import BROKEN, lesson

RULES = {
    "invoices": "Invoices are numbered without gaps",
    "thumbnails": "Thumbnails get rotated before resizing",
    "logs": "日志至少保留一百八十天",
}


def stated(data):
    return {"memories": [lesson(turn["text"]) for turn in data["dialogue"] if turn["from"] == "user"]}


def sources():
    return dict(Memory.objects.values_list("content", "source_session"))


@pytest.fixture
def three(home, model):
    for id, rule in RULES.items():
        home.transcript(rule, "Understood.", id=id)
    model.replies["extract"] = stated


def test_one_call_gives_each_session_its_own_lessons_and_hand_off(model, three):
    def reply(data):
        goals = [{"session": each["session"], "goal": each["text"]} for each in data["dialogue"][::2]]
        return stated(data) | {"handoffs": goals}

    model.replies["extract"] = reply
    expected = mine("--dry-run")["estimate"]

    assert mine().items() >= {"sessions": 3, "created": 3, "model_calls": 1}.items()
    assert (expected["sessions"], expected["calls"]) == (3, 1)
    assert sources() == {rule: id[:8] for id, rule in RULES.items()}
    assert {each.id: each.handoff["goal"] for each in Session.objects.all()} == RULES


def test_undo_takes_back_one_sessions_notes(three):
    mine()

    run_json("undo")

    assert Memory.objects.active().count() == 2


def test_another_projects_session_has_a_call_of_its_own(home, model, three):
    home.transcript("The merger closes in spring", "Noted.", cwd=home.path / "client")

    mine()

    assert sorted(len(each["dialogue"]) for each in model.inputs("extract")) == [2, 6]


def test_a_lesson_whose_quote_is_nowhere_is_held_once(model, three):
    model.extracts(lesson("Rotate thumbnails first.", "nobody said this"))

    mine()

    assert Memory.objects.get().status == "held"


@pytest.mark.parametrize("reply", [BROKEN, Reply('{"memories": [', stop_reason="length")])
def test_after_a_failure_each_is_tried_alone_and_only_the_cause_fails(model, three, reply):
    model.replies["extract"] = lambda data: reply if "Thumbnails" in str(data) else stated(data)

    assert mine().items() >= {"sessions": 2, "failed": 1}.items()
    assert set(sources()) == {RULES["invoices"], RULES["logs"]}
    assert [len(each["dialogue"]) for each in model.inputs("extract")] == [6, 2, 2, 2]


def test_a_crash_after_the_call_does_not_pay_for_it_again(model, three, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(reconcile, "store_candidates", lambda *_: 1 / 0)
        mine()

    mine("--retry")

    assert len(sources()) == 3 and len(model.inputs("extract")) == 1


def test_a_session_that_is_forgotten_during_the_call_leaves_nothing(home, model, three):
    def reply(data):
        messages.forget(Session.objects.filter(id="invoices"))
        return stated(data)

    model.replies["extract"] = reply

    mine()

    assert set(sources()) == {RULES["thumbnails"], RULES["logs"]}
    assert Session.objects.get(id="invoices").extracted is None


def test_unrelated_lessons_are_reconciled_in_one_call(model, three, save):
    save("Invoices are numbered by year")
    save("Thumbnails get cached before resizing")
    model.judges("add")

    mine()
    mined = [each for each in model.inputs("reconcile") if RULES["invoices"] in str(each["candidates"])]
    assert len(mined) == 1 and RULES["thumbnails"] in str(mined[0]["candidates"])


def test_a_later_session_in_the_same_call_corrects_an_earlier_one(home, model):
    old = home.transcript("The cache is on port 6379", "Noted.", day="2026-03-02")
    new = home.transcript("The cache is on port 6380 now", "Noted.", day="2026-03-09")
    model.replies["extract"] = stated
    model.judges("replace", "6379")

    mine(new, old)

    assert len(model.inputs("extract")) == 1
    assert [each.content for each in Memory.objects.active()] == ["The cache is on port 6380 now"]


def test_a_session_whose_text_is_refused_does_not_hold_back_those_that_shared_its_call(model, three):
    model.replies["extract"] = lambda data: Reply("No", status=403) if "Thumbnails" in str(data) else stated(data)

    for _ in range(4):
        mine()

    assert set(sources()) == {RULES["invoices"], RULES["logs"]}
