from datetime import UTC, datetime

import pytest

from memem_site.operations import undo
from memories import services
from memories.curation import review
from memories.exchange import playbooks
from memories.models import Event, Memory
from memories.vault import vault_files
from recall import framing, ranking
from tests.support.model import BROKEN, USAGE_LIMIT, lesson
from tests.support.tools import eventually

OLD, NEW = "The shop's Redis listens on port 6379", "The shop's Redis listens on port 6380"


@pytest.fixture
def session(home, model):
    def session(*texts, day="2026-06-01", **fields):
        model.extracts(*(lesson(text, **fields) for text in texts))
        home.transcript(". ".join(texts), "Understood.", day=day)
        return home.json("mine")

    return session


def recalled(query):
    return [each.memory.content for each in ranking.recall(query, "shop")]


def test_a_projects_history(home, model, session):
    root = home.repository("shop")
    (root / "queue.js").touch()

    def assert_known(*texts):
        assert recalled("order emails queue") == list(texts)
        assert all(vault_files.read(each.path).note == each.as_note() for each in Memory.objects.all())
        for memory in Memory.objects.all():
            assert (memory.content in playbooks.read("shop")) == (memory.content in texts)

    decision = "Order emails go through a Redis queue"
    session(decision, day="2026-01-01", paths=["queue.js"])
    assert_known(decision)

    model.judges("known", "Redis")
    session("We send order emails by way of the Redis queue", day="2026-02-01")
    assert_known(decision)

    refined = "Order emails go through a Redis queue, with five retries"
    model.judges("merge", "Redis", title="Order emails", content=refined)
    session("The order emails queue retries five times", day="2026-03-01")
    assert_known(refined)

    reversal = "Order emails now use a Postgres queue"
    model.judges("replace", "Redis")
    session(reversal, day="2026-04-01", paths=["queue.js"])
    assert_known(reversal)
    assert recalled("redis") == [reversal]

    model.judges("add")
    session("Order emails are signed by the shop team", day="2026-05-01")
    services.deprecate_memory(Memory.objects.get(content__contains="signed"))
    model.judges("known", "signed")
    session("The shop team signs the order emails", day="2026-06-01")
    assert_known(reversal)

    (root / "queue.js").unlink()
    home.json("sync")
    assert "Possibly outdated" in framing.entry(Memory.objects.active().get())

    model.replies["extract"] = USAGE_LIMIT
    home.transcript("Invoices are numbered without gaps", "Understood.")
    assert home.json("mine")["waiting"] == 1
    assert_known(reversal)

    model.extracts(lesson("Invoices are numbered without gaps"))
    assert home.json("mine", MEMEM_DAILY_CALLS="3")["miner"]["state"] == "capped"
    assert recalled("invoices") == []
    assert home.json("mine")["created"] == 1
    assert recalled("invoices") == ["Invoices are numbered without gaps"]


@pytest.mark.parametrize("order", [1, -1])
def test_what_was_said_later_wins_whatever_the_order(model, session, order):
    model.judges("replace", "Redis")
    for text, day in [(OLD, "2026-01-01"), (NEW, "2026-02-01")][::order]:
        session(text, day=day)

    assert recalled("redis port 6379") == [NEW]
    assert Memory.objects.get(content=OLD).replaced_by == Memory.objects.get(content=NEW).id


def test_a_replacement_can_be_undone(model, session):
    model.judges("replace", "Redis")
    session(OLD, day="2026-01-01")
    session(NEW, day="2026-02-01")

    undo.undo_change_set(Event.objects.get(op="deprecate").change)

    assert recalled("redis port") == [OLD]


@pytest.mark.parametrize("action", ["merge", "conflict"])
def test_a_humans_note_is_extended_or_doubted_only_in_review(home, model, session, action):
    home.note("redis", OLD, id="aaaa1111", project="shop", created="2026-01-01", cues=["cache"])
    model.judges(action, "Redis", content=NEW)
    session(NEW)

    held = review.inbox().get()
    assert recalled("redis port") == [OLD]
    assert (held.status, held.contradicts) == ("held", ["aaaa1111"])
    assert Memory.objects.get(id="aaaa1111").contradicts == [held.id]


def test_the_sixth_replacement_from_one_session_waits(model, session):
    names = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"]
    session(*(f"Service {name} has 2 {name} workers" for name in names), day="2026-01-01")
    model.replies["reconcile"] = lambda data: {
        "verdicts": [
            {"number": each["number"], "action": "replace", "target": each["neighbours"][0]}
            for each in data["candidates"]
        ]
    }

    session(*(f"Service {name} has 9 {name} workers" for name in names))

    assert len(model.inputs("reconcile")) == 1
    assert (Memory.objects.filter(status="deprecated").count(), review.inbox().count()) == (5, 1)


def test_when_reconciling_fails_the_lesson_is_added_and_reconciled_later(home, model, session):
    session(OLD, day="2026-01-01")
    model.replies["reconcile"] = BROKEN
    session(NEW)
    assert sorted(recalled("redis port")) == [OLD, NEW]
    assert "reconcile call failed" in home.json("status")["problems"][0]["message"]

    model.judges("replace", "6379")
    home.json("mine", "--retry")

    assert recalled("redis port") == [NEW] and not review.inbox() and not home.json("status")["problems"]


def test_of_two_direct_saves_in_conflict_only_the_later_awaits_review(home, model, save):
    save(OLD)
    later = save(NEW)
    model.judges("replace", "6379")

    home.json("mine")

    assert list(review.inbox()) == [later] and len(model.inputs("reconcile")[0]["candidates"]) == 1


def test_a_direct_save_is_not_judged_against_the_lesson_that_disputes_it(home, model, save):
    own = save(OLD)
    model.extracts(lesson(NEW))
    model.judges("replace", "Redis")

    home.json("mine", home.transcript("Which port does the Redis listen on?", NEW))
    home.json("mine")

    assert recalled("redis") == [OLD] and review.inbox().get().contradicts == [own.id]
    assert len(model.inputs("reconcile")) == 1


def test_a_general_lesson_reverses_a_memory_of_its_sessions_project(model, session):
    session("Indent code with tabs", day="2026-01-01")
    model.judges("replace", "tabs")
    session("Indent code with spaces", scope="general", kind="preference")

    assert recalled("indent") == ["Indent code with spaces"]


def test_a_lesson_held_for_its_quote_goes_live_once_it_is_really_said(session):
    session(OLD, evidence="words that nobody said")
    assert recalled("redis") == []

    session(OLD)

    assert recalled("redis") == [OLD] and not review.inbox()


def test_related_notes_are_linked(model, session):
    session(OLD)
    model.judges("add", related=["m1"])
    session("The shop's Redis needs a password")

    first, second = Memory.objects.order_by("key")
    assert second.related == [first.id] and first.short_id in second.see_also[0]


def test_the_server_reconciles_a_direct_save_and_gives_cues_without_disturbing_a_file(home, model, session):
    session(OLD, day="2026-01-01")
    file = home.note("mine", "---\r\n# my comment\r\nproject: shop\r\n---\r\nPhotos need rotating.\r\n")
    model.judges("replace", "6379")
    model.replies["cues"] = lambda data: {"notes": [{"number": n["number"], "cues": ["横着"]} for n in data["notes"]]}
    home.serve()

    assert home.api("/memories", {"content": NEW, "project": "shop"})["contradicts"]

    eventually(lambda: recalled("redis port") == [NEW] and "Photos need rotating." in recalled("横着"))
    assert file.read_bytes().startswith(b"---\r\n# my comment\r\nproject: shop\r\n")
    assert file.read_bytes().endswith(b"\r\n---\r\nPhotos need rotating.\r\n")


def test_the_models_overview_loses_a_statement_with_its_source(home, model):
    for number in range(8):
        home.note(f"n{number}", f"Fact {number}.", project="shop", cues=["x"], importance=5 - bool(number))
    statements = [{"text": "Summary of the first.", "sources": [1]}, {"text": "Summary of the rest.", "sources": [2]}]
    model.replies["playbook"] = {"statements": statements}
    assert [home.json("mine")["model_calls"] for _ in range(2)] == [1, 0]
    assert "Summary of the first." in playbooks.read("shop")

    services.deprecate_memory(Memory.objects.get(content="Fact 0."))

    assert "of the first" not in playbooks.read("shop") and "of the rest" in playbooks.read("shop")


@pytest.mark.parametrize(
    ("first", "second"), [("The cap is 5", "The cap is 50"), ("使用 Redis 队列", "不再使用 Redis 队列")]
)
def test_going_back_to_an_earlier_choice_wins(model, session, first, second):
    model.judges("replace")
    for text, day in [(first, "2026-01-01"), (second, "2026-02-01"), (first, "2026-03-01")]:
        session(text, day=day)

    assert recalled(first) == [first]


def test_one_lesson_replaces_two_memories(model, session):
    session("The job queue runs on Redis", "Redis holds the queue of jobs to retry", day="2026-01-01")
    model.replies["reconcile"] = {"verdicts": [{"number": 1, "action": "replace", "target": m} for m in ("m1", "m2")]}

    session("The job queue has left Redis for Postgres")

    assert recalled("queue") == ["The job queue has left Redis for Postgres"]


def test_two_lessons_replace_one_memory(model, session):
    session("Redis backs the job queue and the page cache", day="2026-01-01")
    model.judges("replace", "Redis backs")

    session("The job queue is in Postgres", "The page cache is in memcached")

    assert len(recalled("queue cache")) == 2 and not review.inbox()


def test_lessons_of_one_reply_that_clash_are_reconciled(model, session):
    model.judges("replace", "6379")

    session(OLD, NEW)

    assert recalled("redis") == [NEW]


def test_replacing_a_held_note_does_not_get_round_review(home, model, save):
    save(OLD, said_at=datetime(2026, 1, 1, tzinfo=UTC))

    for target, text, day in [("6379", NEW, "2026-06-01"), ("6380", NEW.replace("6380", "6381"), "2026-07-01")]:
        model.judges("replace", target)
        model.extracts(lesson(text))
        home.json("mine", home.transcript("Which port does the Redis listen on?", text, day=day))

    assert recalled("redis") == [OLD] and "6381" in review.inbox().get().content
    assert "6380" not in framing.warning(Memory.objects.active().get())


@pytest.mark.parametrize("forget", [services.deprecate_memory, services.delete_memory])
def test_a_rewording_of_what_the_user_removed_is_not_recalled(model, session, forget):
    session(OLD)
    forget(Memory.objects.get())
    model.judges("conflict", "6379")

    session("Redis for the shop listens on 6379")

    assert recalled("redis") == [] and "forget" in review.inbox().get().reason


def test_a_deletion_in_one_project_does_not_silence_another(session, save):
    services.delete_memory(save(OLD, project="blog"))

    session(OLD)

    assert recalled("redis") == [OLD]


def test_claude_cannot_bring_back_what_the_user_corrected(home, model, session):
    model.judges("replace", "6379")
    session(OLD, day="2026-01-01")
    session(NEW, day="2026-02-01")
    model.extracts(lesson(OLD))

    home.json("mine", home.transcript("Which port does the cache use?", OLD))

    assert recalled("redis") == [NEW]


def test_repeating_a_part_of_a_memory_does_not_retire_it(model, session):
    whole = f"Jobs run on a queue. {OLD}."
    model.judges("replace")
    for text, day in [(f"{OLD}.", "2026-01-01"), (whole, "2026-02-01"), (f"{OLD}.", "2026-03-01")]:
        session(text, day=day)

    assert recalled("redis") == [whole]
