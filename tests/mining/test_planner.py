"""Whose sessions are mined, and when."""

import json
import math

from django.db.models import Sum
from django.db.models.functions import Length

from mining.lessons import chunks, urgency
from mining.models import Message, ModelCall, Session
from tests.support import scenes
from tests.support.mining import DECISION, exchanges, is_work_due, mine, sessions, work_unasked
from tests.support.model import HANG
from tests.support.tools import eventually


def run_by_a_program(home, count):
    files = [home.transcript(f"Observe the zeppelin's tool calls, batch {n}", "Observed.") for n in range(count)]
    for file in files:
        records = [json.loads(line) | {"entrypoint": "sdk-cli"} for line in file.read_text().splitlines()]
        file.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return files


def test_sessions_that_a_program_ran_come_last_and_get_a_fifth_of_the_cap(home, model):
    home.configure(MEMEM_DAILY_CALLS=10)
    sessions(home, 1)
    programs = run_by_a_program(home, 15)

    work_unasked()

    assert ["zeppelin" in str(each) for each in model.inputs("extract")] == [False, True, True]
    assert not is_work_due()
    home.transcript(DECISION, "Later that day.")
    report = mine()
    assert report["sessions"] == 1 and "a program ran" in report["miner"]["detail"]
    assert mine(programs[0])["sessions"] == 1, "a transcript that the user names is theirs"


def test_a_long_session_is_mined_as_it_goes_at_no_more_calls_than_whole(home, model):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=3600)
    turns = exchanges(0, 40, chars=2500)
    calls = []
    for start in range(0, len(turns), 4):
        file = home.transcript(*turns[start : start + 4], id="long")
        work_unasked()
        calls.append(len(model.messages))

    assert calls[4] == 0 and calls[-1] == 3
    assert all(each["dialogue"][-1]["from"] == "assistant" for each in model.inputs("extract"))
    mine(file)
    assert [turn["text"] for each in model.inputs("extract") for turn in each["dialogue"]] == turns
    chars = Message.objects.aggregate(all=Sum(Length("text")))["all"]
    assert len(model.messages) <= 1.3 * math.ceil(chars / chunks.PIECE_CHARS)


def test_early_mining_adds_at_most_a_fifth_once_its_first_three_calls_are_used(home, model):
    def calls_after_stating_rules(numbers):
        before = len(model.inputs("extract"))
        for number in numbers:
            file = home.transcript(f"From now on, always run check number {number} first", "Yes.", id="strict")
            urgency.look_after_turn(str(file))
            work_unasked()
        return len(model.inputs("extract")) - before

    home.configure(MEMEM_MINER_SETTLE_SECONDS=3600)
    assert calls_after_stating_rules(range(5)) == 3
    mine(*sessions(home, 5))
    assert calls_after_stating_rules(range(5, 8)) == 1


def test_a_short_session_that_is_going_on_starts_no_worker(home, model):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=3600)
    sessions(home, 1)

    assert not is_work_due()


def test_an_estimate_of_nothing_says_so(home, model):
    assert home.memem("mine", "--again", "--dry-run").stdout == "To mine: nothing.\n"


def test_an_estimate_does_not_wait_for_a_running_miner(home, model):
    model.replies["extract"] = HANG
    sessions(home, 1)
    running = home.spawn("mine")
    eventually(lambda: model.messages)
    home.transcript("A second conversation, about the zeppelin's engines", "Yes.")

    assert mine("--dry-run")["estimate"]["sessions"] == Session.objects.count() == 2
    assert running.poll() is None and ModelCall.objects.get().outcome == "started"


def test_what_an_older_reader_missed_is_mined_only_on_request_after_an_estimate(home, model):
    file = scenes.write(home, {"user": DECISION}, {"run": "npm install", "refused": "We use pnpm, never npm."})
    mine(file)
    Message.objects.filter(kind="refusal").delete()  # as release 0.1 left it
    Session.objects.update(reader_version=0, read_mark="", unread=True)
    scenes.write(home, {"user": "A zeppelin talk from long before memem"}, time="2020-01-01T12:00:00Z")

    def counts(*flags):
        report = mine(*flags)
        return report["model_calls"], report["again"], report["history"]

    assert counts() == (0, 1, 2)
    assert mine("--again", "--dry-run")["estimate"]["calls"] == 1
    assert counts("--again", "--yes") == (1, 0, 1)
    assert "never npm" in str(model.inputs("extract")[-1]["dialogue"])
