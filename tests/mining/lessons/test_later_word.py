from datetime import UTC, datetime

import pytest

from memem_site.operations import undo
from memories import services
from memories.curation import review
from memories.models import Event, Memory
from memories.vault import writer
from memories.vault.audit import MINER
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


@pytest.mark.parametrize(
    "reason", ["It would replace a note that you wrote or edited.", "It rests only on a command's output."]
)
def test_the_users_correction_of_a_waiting_replacement_settles_both(home, model, mine, save, reason):
    save(OLD, said_at=EARLIER)
    model.judges("replace")
    mine(home.transcript("How is the shop deployed?", NEW, day="2026-02-01"), lesson(NEW))
    with writer.change(MINER) as change:
        change.update(review.inbox().get(), reason=reason)
    newest = NEW.replace("release", "trunk")
    model.judges("replace", "release")

    mine(home.transcript(newest, day="2026-03-01"), lesson(newest))

    assert Memory.objects.active().get().content == newest and not review.inbox()


def test_a_fix_that_reverses_another_is_kept_beside_it_and_asked_about(home, model, mine):
    model.judges("replace")
    for day, fix in enumerate(["The flaky build needs the cache on", "The flaky build needs the cache off"], 1):
        mine(home.transcript("Mend the flaky build", fix, day=f"2026-02-0{day}"), lesson(fix, kind="fix"))

    assert Memory.objects.active().count() == 2 and len(next(review.open_questions()).memories) == 2


def test_a_reply_with_hundreds_of_lessons_writes_few_notes_and_keeps_the_users(home, mine):
    invented = [lesson(f"Worker {number} has its own queue") for number in range(400)]

    mine(home.transcript(NEW, "Understood."), *invented, lesson(NEW, importance=2))

    assert Memory.objects.count() < 20 and Memory.objects.active().get().content == NEW


def test_a_loop_on_one_of_the_users_quotes_does_not_crowd_out_another(home, mine):
    quote = "Each worker has its own queue"
    looped = [lesson(f"Worker {number} has its own queue", quote) for number in range(100)]

    mine(home.transcript(quote, "Understood.", NEW), *looped, lesson(NEW, importance=2))

    assert Memory.objects.count() < 20 and Memory.objects.active().filter(content=NEW).exists()
