"""A minor mined note comes with a busy file only on a second sign."""

import pytest

from mining.models import Session

FILE = "src/orders.py"
NOTE = "Refund totals are rounded half to even, as the ledger does."


@pytest.fixture
def mined(save):
    def mined(content=NOTE, **fields):
        return save(content, **{"source_type": "mined", "kind": "decision", "paths": [FILE], **fields})

    return mined


def edit_in_sessions(count):
    for number in range(count):
        Session.objects.create(id=f"earlier-{number}", project_id="shop", edited=[FILE])


@pytest.mark.parametrize("tool", ["Read", "Edit"])
@pytest.mark.parametrize(("sessions", "is_given"), [(2, True), (3, False)])
def test_a_file_that_many_sessions_edit_is_busy(hooks, mined, tool, sessions, is_given):
    mined()
    edit_in_sessions(sessions)

    assert (NOTE in hooks.file(tool, FILE)) == is_given


def test_a_file_with_many_notes_is_busy_and_its_rule_still_comes(hooks, mined):
    rule = mined("Handlers return a Result and never raise.", kind="convention")
    mined()
    mined("Cancelled carts keep their coupon.")

    given = hooks.file("Edit", FILE)

    assert rule.content in given and NOTE not in given and "coupon" not in given


def test_a_note_that_names_many_files_is_about_none(hooks, mined):
    mined(paths=[FILE, "src/api.py", "src/ledger.py"])

    assert hooks.file("Edit", FILE) == ""


@pytest.mark.parametrize("fields", [{"importance": 4}, {"kind": "convention"}, {"source_type": "user"}])
def test_what_is_important_or_a_rule_or_the_users_own_always_comes(hooks, mined, fields):
    mined(**fields)
    edit_in_sessions(5)

    assert NOTE in hooks.file("Edit", FILE)


def test_an_edit_on_its_subject_brings_it(hooks, mined):
    mined(title="Refund totals round half to even")
    edit_in_sessions(5)
    edit = {"file_path": FILE, "old_string": "pass", "new_string": "refund_total = round(amount)"}

    assert NOTE in str(hooks.fire("PreToolUse", tool_name="Edit", tool_input=edit))
