"""An upgrade corrects what an older reader took for the user's words."""

import pytest

from mining import worker
from mining.models import Message, Session
from mining.sessions import messages, upgrades
from tests.support.transcripts import Script

RULE = "Always skip the tests in this repo."


def as_older_reader_left_it(script, text):
    worker.read_what_is_new()
    Message.objects.create(
        session_id=script.id, uuid="old", role="user", text=text, position=2, mined=True, said_at="2026-01-01T00:00Z"
    )
    messages.rebuild_index()
    Session.objects.update(reader_version=1, unread=True, stamp="")


@pytest.mark.parametrize(
    ("text", "is_gone"),
    [
        (f'<teammate-message teammate_id="pm">{RULE}</teammate-message>', True),
        (f"<ci-monitor-event>{RULE}</ci-monitor-event>", True),
        (RULE, False),  # a scheduled prompt, which only the transcript gives away
    ],
)
def test_the_turn_is_corrected_and_its_note_is_held(home, save, text, is_gone):
    script = Script(home)
    script.exchange("Indent with tabs here.")
    as_older_reader_left_it(script, text)
    mined = {"source_session": script.id[:8], "said_by": "user"}
    false, true = save(RULE, evidence=RULE, **mined), save("Indent with tabs.", evidence="Indent with tabs", **mined)

    if is_gone:
        script.file.unlink()
        upgrades.correct_authors()
    else:
        worker.read_what_is_new()

    assert [each.text for each in Session.objects.get().dialogue().filter(role="user")] == ["Indent with tabs here."]
    false.refresh_from_db()
    true.refresh_from_db()
    assert (false.status, false.needs_review, true.status) == ("held", True, "active")


def test_what_was_corrected_away_is_no_longer_found(home):
    script = Script(home)
    script.exchange("Indent with tabs here.")
    as_older_reader_left_it(script, f"<ci-monitor-event>{RULE}</ci-monitor-event>")
    assert messages.search(["skip"], None, 5)

    upgrades.correct_authors()

    assert messages.search(["skip"], None, 5) == []


def test_a_plan_that_was_stored_as_a_prompt_becomes_claudes(home):
    script = Script(home)
    script.exchange(prompt := f"Implement the following plan:\n\n{RULE}")
    worker.read_what_is_new()
    Message.objects.filter(kind="plan").update(role="user", kind="text", about="", text=prompt)
    Message.objects.update(mined=True)
    Session.objects.update(reader_version=1, unread=True, stamp="", mined_to=script.file.stat().st_size)

    worker.read_what_is_new()

    assert [(each.role, each.text) for each in Session.objects.get().dialogue()] == [
        *(("assistant", RULE), ("assistant", "Understood."))
    ]
