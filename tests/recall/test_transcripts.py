import os
import shutil

import pytest

from memories.system import backup
from mining import worker
from mining.models import Session
from mining.sessions import messages
from recall.transcripts import search_transcripts


def test_a_conversation_is_found_with_its_exchange_after_its_file_is_gone(home):
    file = home.transcript("导出的报表为什么是乱码？", "Excel needs a BOM.", day="2026-12-01")
    home.json("transcripts", "anything")
    file.unlink()

    (found,) = home.json("transcripts", "乱码")["results"]

    assert (found["session"], found["project"], found["date"]) == (file.stem, "shop", "2026-12-01")
    assert found["text"] == "User: 导出的报表为什么是乱码？\nClaude: Excel needs a BOM."


def test_another_form_of_a_word_is_found_also_in_a_rebuilt_index(home):
    home.transcript("Die Rechnungen werden ohne Lücken nummeriert")
    worker.read_what_is_new()
    assert search_transcripts("Rechnung")[0].coverage == 1

    messages.rebuild_index()

    assert len(search_transcripts("Rechnung")) == 1


def test_a_long_turn_is_shown_where_it_matches(home):
    home.transcript("filler " * 2000 + "the zeppelin landed " + "filler " * 500)
    worker.read_what_is_new()

    text = search_transcripts("zeppelin")[0].text
    assert "zeppelin landed" in text and len(text) < 1100


@pytest.mark.parametrize("what", [["abcd1234"], ["--project", "shop"]])
def test_forgetting_erases_every_copy_for_good(home, what):
    home.transcript("The zeppelin plan", "Noted.", id="abcd1234-session")
    home.transcript("The submarine plan", "Noted.", cwd="/other")
    worker.read_what_is_new()
    backup.make()

    assert home.json("forget", *what) == {"sessions": 1}
    home.transcript("More on the zeppelin", id="abcd1234-session")

    assert [each["project"] for each in home.json("transcripts", "plan zeppelin", "--project", "all")["results"]] == [
        "other"
    ]
    assert home.files_holding("zeppelin") == []


def test_old_dialogue_expires_once_it_is_mined(home):
    home.transcript("The zeppelin plan", day="2020-01-01")
    worker.read_what_is_new()
    for state in ("waiting", "history"):
        Session.objects.update(state=state)
        messages.expire()
        assert search_transcripts("zeppelin")

    Session.objects.update(state="complete")
    messages.expire()

    assert search_transcripts("zeppelin") == []


def test_old_dialogue_that_was_never_mined_expires_with_its_transcript(home):
    file = home.transcript("The zeppelin plan", day="2020-01-01")
    worker.read_what_is_new()
    file.unlink()

    messages.expire()

    assert search_transcripts("zeppelin") == []


def test_forgetting_reaches_the_turns_that_a_fork_holds(home):
    file = home.transcript("The zeppelin plan", id="abcd1234-parent")
    os.utime(shutil.copy(file, file.with_stem("fork")), (1e9, 1e9))

    home.json("forget", "abcd1234")

    assert search_transcripts("zeppelin") == []


def test_a_folder_that_is_excluded_later_is_not_searched(home):
    home.transcript("The zeppelin plan")
    assert home.json("transcripts", "zeppelin")["results"]

    assert home.json("transcripts", "zeppelin", MEMEM_EXCLUDE=str(home.project))["results"] == []


@pytest.mark.parametrize(
    ("query", "turns"),
    [
        (
            "invoice export garbled in Excel",
            [
                "The invoice export is garbled in Excel",
                "A garbled invoice export in Excel means the encoding: write it as REJECTED.",
                "That didn't help",
                "Then write a byte order mark first: SETTLED.",
                "That works, thanks",
                "Glad to hear it.",
                "Now rename the login button",
                "Renamed: ELSEWHERE.",
            ],
        ),
        (
            "导出的报表乱码",
            ["导出的报表是乱码", "报表乱码可以用 REJECTED 导出。", "不行，还是一样", "那就加 BOM：SETTLED。"],
        ),
    ],
)
def test_a_passage_shows_how_its_subject_ended(home, query, turns):
    home.transcript(*turns)
    worker.read_what_is_new()

    text = search_transcripts(query)[0].text

    assert turns[0] in text and "SETTLED" in text and "REJECTED" not in text and "ELSEWHERE" not in text


def test_an_idea_that_was_turned_down_is_found_with_what_came_of_it(home):
    home.transcript("The export is garbled", "Try latin1.", "No, that is worse", "A byte order mark mends it.")
    worker.read_what_is_new()

    text = search_transcripts("latin1")[0].text

    assert "Try latin1." in text and text.endswith("A byte order mark mends it.")


def test_a_later_conversation_comes_first_only_if_it_revises_the_earlier(home):
    home.transcript("Which job queue should order emails use?", "Redis is the job queue for emails.", day="2026-10-01")
    home.transcript("Redis lost a job, so switch the queue to Postgres", "Done.", day="2026-11-01")
    home.transcript("Drop the logo from the emails", "Done.", day="2026-12-01")
    worker.read_what_is_new()

    assert [each.date.month for each in search_transcripts("job queue for order emails")] == [11, 10, 12]
    assert search_transcripts("job queue for order emails", limit=1)[0].date.month == 11
