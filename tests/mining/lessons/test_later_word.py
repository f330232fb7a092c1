from datetime import UTC, datetime

import pytest

from memem_site.operations import undo
from memories import services
from memories.curation import review
from memories.models import Event, Memory
from recall import framing
from tests.support import scenes
from tests.support.model import lesson

OLD, NEW = "We deploy the shop from the staging branch", "We deploy the shop from the release branch now"
RULE = {"guard": True, "pinned": True, "commands": ["make deploy"], "kind": "convention"}
EARLIER = datetime(2026, 1, 1, tzinfo=UTC)


def test_the_users_later_word_replaces_their_saved_note_and_can_be_undone(home, model, mine, save):
    old = save(OLD, said_at=EARLIER, **RULE)
    model.judges("replace")

    mine(home.transcript(NEW, day="2026-02-01"), lesson(NEW))

    new = Memory.objects.active().get()
    assert new.content == NEW and {key: getattr(new, key) for key in RULE} == RULE
    undo.undo_change_set(Event.objects.filter(memory_id=new.id).first().change)
    assert Memory.objects.active().get().id == old.id


@pytest.mark.parametrize(("edit", "holds"), [({"content": f"{OLD}, still"}, f"{OLD}, still"), ({"pinned": True}, NEW)])
def test_editing_a_notes_text_states_it_again_and_pinning_it_does_not(home, model, mine, save, edit, holds):
    old = save(OLD, said_at=EARLIER)
    file = scenes.write(home, {"user": NEW}, time=datetime.now(UTC).isoformat())
    services.edit_memory(old, **edit)
    model.judges("replace")

    mine(file, lesson(NEW))

    assert Memory.objects.active().get().content == holds


def test_the_agents_word_only_disputes_it_and_inherits_once_it_is_kept(home, model, mine, save):
    save(OLD, said_at=EARLIER, **RULE)
    model.judges("replace")

    mine(home.transcript("How is the shop deployed?", NEW, day="2026-02-01"), lesson(NEW))

    assert NEW in framing.warning(Memory.objects.active().get())
    review.settle(next(review.open_questions()), "new")
    new = Memory.objects.active().get()
    assert new.content == NEW and {key: getattr(new, key) for key in RULE} == RULE


def test_a_fix_that_reverses_another_is_kept_beside_it_and_asked_about(home, model, mine):
    model.judges("replace")
    for day, fix in enumerate(["The flaky build needs the cache on", "The flaky build needs the cache off"], 1):
        mine(home.transcript("Mend the flaky build", fix, day=f"2026-02-0{day}"), lesson(fix, kind="fix"))

    assert Memory.objects.active().count() == 2 and len(next(review.open_questions()).memories) == 2


def test_a_reply_with_hundreds_of_lessons_writes_few_notes_and_keeps_the_users(home, mine):
    invented = [lesson(f"Worker {number} has its own queue") for number in range(400)]

    mine(home.transcript(NEW, "Understood."), *invented, lesson(NEW, importance=2))

    assert Memory.objects.count() < 20 and Memory.objects.active().get().content == NEW
