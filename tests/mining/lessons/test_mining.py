import json
import os
import shutil

import pytest

from memories import services
from memories.models import Memory
from memories.vault import vault_files
from mining import control
from mining.lessons import statements
from mining.models import Message, Session
from mining.sessions import positions
from tests.support import secrets
from tests.support.model import BROKEN, lesson
from tests.support.tools import FIXTURES, eventually

DECISION = "We queue order emails in Postgres because Redis lost jobs"


def test_a_lesson_becomes_a_note_with_its_evidence_and_is_paid_for_once(home, claude_api):
    file = home.transcript(f"Right. “{DECISION}”.", "Understood.", day="2026-03-02")
    claude_api.extracts(lesson("Order emails are queued in Postgres.", DECISION.replace(" ", "  ")))

    assert home.json("mine").items() >= {"sessions": 1, "created": 1, "model_calls": 1, "failed": 0}.items()
    note = vault_files.read(Memory.objects.get().path).note
    assert (note.status, note.project, note.said_by, note.branch) == ("active", "shop", "user", "main")
    assert (note.source_session, str(note.created)) == (file.stem[:8], "2026-03-02")
    assert positions.load()[file.stem] == positions.Position("complete", file.stat().st_size)
    assert home.json("mine")["model_calls"] == 0
    assert len(list(home.path.glob(".claude/projects/*/*.jsonl"))) == 1


def test_a_resumed_or_forked_session_yields_only_what_is_new(home, model):
    file = home.transcript(DECISION, "Understood.")
    home.json("mine")
    shutil.copy(file, file.with_stem("fork"))
    home.transcript("The retry cap is eight in the fork", "Fine.", id="fork")

    assert home.json("mine")["model_calls"] == 1
    assert [turn["text"] for turn in model.inputs("extract")[1]["dialogue"]] == [
        "The retry cap is eight in the fork",
        "Fine.",
    ]


def test_an_unsettled_session_waits_unless_it_is_named(home, model):
    file = home.transcript(DECISION, "Understood.")

    assert home.json("mine", MEMEM_MINER_SETTLE_SECONDS="300").items() >= {"waiting": 1, "model_calls": 0}.items()
    assert home.json("mine", file, MEMEM_MINER_SETTLE_SECONDS="300")["model_calls"] == 1


def test_history_waits_for_a_yes_after_an_estimate(home, model):
    os.utime(home.transcript(DECISION, "Understood."), (1e9, 1e9))

    assert home.json("mine")["history"] == 1
    assert "1 session: about 1 model call" in home.memem("mine", "--history", stdin="n\n").stdout
    assert "--yes" in home.memem("mine", "--history").stderr
    assert model.messages == []
    assert home.json("mine", "--history", stdin="y\n")["model_calls"] == 1


def test_an_earlier_session_becomes_a_present_one_only_when_the_user_types_in_it(home):
    os.utime(file := home.transcript(DECISION, "Understood.", id="old"), (1e9, 1e9))
    home.json("mine")
    with file.open("a") as opened:
        opened.write('{"type": "agent-name"}\n')
    assert home.json("mine")["history"] == 1 and home.json("status")["problems"] == []

    home.transcript("And the retry cap is eight", id="old")

    assert home.json("mine")["history"] == 0


def test_two_transcripts_of_one_name_are_both_mined(home, model):
    for folder in ("a", "b"):
        (home.path / folder).mkdir()
        file = home.transcript(f"{DECISION}, says {folder}", "Yes.").rename(home.path / folder / "session.jsonl")
        assert home.json("mine", file)["model_calls"] == 1


def test_an_at_sign_survives_the_way_to_the_model_and_back(home, claude_api):
    claude_api.extracts(lesson(r"Pin \u0040types/node to version 20"))

    home.json("mine", home.transcript("Pin @types/node to version 20", "Yes."))

    assert Memory.objects.active().get().content == "Pin @types/node to version 20"


def test_a_session_that_ended_while_the_plugin_was_installing_is_not_history(bare_home):
    bare_home.run_hook("SessionStart", "{}", MEMEM_DAILY_CALLS="so that no server starts")
    eventually((bare_home.state / "launch.json").exists)
    bare_home.transcript(DECISION, "Understood.")

    assert bare_home.json("mine").items() >= {"history": 0, "waiting": 1}.items()


def test_an_invented_quote_is_held_and_a_late_correction_reaches_the_extractor(home, model):
    filler = [f"Step {number} of the long refactoring. " * 300 for number in range(14)]
    home.transcript(*filler, "Correction: the cache is on port 6380")
    lessons = [lesson("The cache is on 6380.", "the cache is on port 6380"), lesson("Tests are optional.")]
    model.replies["extract"] = lambda data: {"memories": lessons * ("Correction" in str(data["dialogue"]))}

    home.json("mine")

    pieces = model.inputs("extract")
    assert len(pieces) == 3 and pieces[1]["earlier"]
    assert dict(Memory.objects.values_list("content", "status")) == {
        "The cache is on 6380.": "active",
        "Tests are optional.": "held",
    }


def test_small_talk_costs_nothing(home, model):
    home.transcript("hi", "Hello! What shall we work on?", "thanks", "Any time.")

    assert home.json("mine").items() >= {"model_calls": 0, "waiting": 0}.items()


@pytest.mark.parametrize(("said", "created"), [(DECISION, 0), ("We no longer queue order emails in Postgres", 1)])
def test_claude_repeating_a_recalled_memory_is_no_evidence_but_correcting_it_is(home, model, said, created):
    file = home.transcript(id="echo")
    told = {"type": "hook_additional_context", "content": [f"<memem>\n\n[0b9c6c1e, 2026-01-01] {DECISION}\n</memem>"]}
    file.write_text(json.dumps({"type": "attachment", "attachment": told}) + "\n")
    home.transcript("How are order emails sent?", f"{said}.", id="echo")
    model.extracts(lesson(said))

    assert home.json("mine").items() >= {"model_calls": 1, "created": created}.items()


def test_tool_output_stays_out_but_file_names_go_in(home, model):
    model.extracts(lesson("Await the comparison.", paths=["auth.js:12"]), lesson("<private>All of it"))
    home.json("mine", next(FIXTURES.glob("claude-code/projects/*/5feb56b7*.jsonl")))

    assert model.inputs("extract")[0]["files"] == Memory.objects.get().paths == ["src/auth.js"]
    assert not any(output in model.messages[0].text for output in ("const bcrypt = require", "expected null, got a"))


def test_secrets_private_text_excluded_folders_and_mentioned_files_go_nowhere(home, model):
    secret = secrets.token()
    (home.path / "diary.txt").write_text("the diary's text")
    home.transcript(f"Deploy with {secret} <private>my salary</private> and see @{home.path}/diary.txt", "Done.")
    home.transcript("The client's merger plan is ready", "Noted.", cwd=home.path / "client" / "sub")

    assert home.json("mine", MEMEM_EXCLUDE="~/client")["model_calls"] == 1
    for text in (secret, "my salary", "merger plan", "the diary's text"):
        assert text not in model.messages[0].text and home.files_holding(text) == []


@pytest.mark.parametrize("reply", [BROKEN, {"memories": [{"title": "only a title"}]}])
def test_a_bad_reply_stores_nothing_backs_off_parks_and_can_be_retried(home, model, reply):
    file = home.transcript(DECISION, "Understood.")
    model.replies["extract"] = reply

    assert home.json("mine").items() >= {"failed": 1, "created": 0}.items()
    assert home.json("mine")["model_calls"] == 0
    for _ in range(2):
        home.json("mine", file)
    assert "parked" in home.json("status")["problems"][0]["message"]
    assert positions.load()[file.stem] == positions.Position("failed", 0)

    model.extracts(lesson(DECISION))
    assert home.json("mine", "--retry").items() >= {"failed": 0, "created": 1}.items()


@pytest.mark.parametrize("forget", [services.deprecate_memory, services.delete_memory])
def test_mining_again_from_the_start_brings_no_copy_and_nothing_forgotten(home, model, forget):
    home.transcript(f"{DECISION}. Builds run on Fridays only.", "Understood.")
    model.extracts(lesson(DECISION), lesson("Builds run on Fridays only"))
    home.json("mine")
    forget(Memory.objects.get(content=DECISION))
    Session.objects.all().delete()
    (home.state / ".mined_sessions").unlink()

    assert home.json("mine")["created"] == 0
    assert [each.content for each in Memory.objects.active()] == ["Builds run on Fridays only"]


def test_sessions_that_the_original_mined_are_not_paid_for_again(home, model):
    old, older = home.transcript(DECISION, "Yes."), home.transcript(DECISION, "Yes.")
    done = {"session_id": older.stem, "status": "complete", "size": older.stat().st_size, "version": "2"}
    (home.state / ".mined_sessions").write_text(f"{json.dumps(done)}\n{old.stem}\n")

    assert home.json("mine", "--history", "--yes")["model_calls"] == 0


def test_a_pause_holds_until_it_is_resumed(home, model):
    home.transcript(DECISION, "Understood.")
    home.json("mine", "--pause")

    assert home.json("mine")["model_calls"] == 0 and control.is_paused()
    home.json("mine", "--resume")
    assert home.json("mine")["model_calls"] == 1


def test_without_claude_rules_mine_the_samples_and_the_sessions_stay_eligible(bare_home):
    bare_home.add_samples()

    report = bare_home.json("mine", "--history", "--yes")

    assert report["created"] == 3 and report["waiting"] > 0
    for query, found in {"how many commits": "single commit", "edit a migration": "never edit", "pip": "uv"}.items():
        assert found in bare_home.json("recall", query)["results"][0]["content"]


@pytest.mark.parametrize(
    "text",
    [
        "Do you remember that the port is 5433?",
        "We never tested the payment flow.",
        "For now we always skip the slow tests.",
        "```\nWe always use tabs in this pasted file.\n```",
        "记住了吗",
        "记住这个报错，等下我要问你。",
        "We never close the file handle in parse_csv, please fix the leak.",
        "Remember that function you wrote earlier for parsing dates, rename it.",
        "Remember that bug we had last week with the cache.",
        "I never want to see this error again, fix the login page.",
    ],
)
def test_the_rules_leave_doubtful_statements_alone(text):
    assert statements.lessons_in(Message(role="user", text=text)) == []


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("记住：这个项目一律用 uv", "这个项目一律用 uv"),
        ("Remember that we use pnpm.", "We use pnpm."),
        ("Remember that when you change the schema, run codegen.", "when you change the schema, run codegen."),
        ("We never return a 500 for validation errors.", "We never return a 500 for validation errors."),
    ],
)
def test_the_rules_take_an_explicit_statement_as_it_is(text, rule):
    assert [each.content for each in statements.lessons_in(Message(role="user", text=text))] == [rule]
