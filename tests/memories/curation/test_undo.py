from datetime import date

import pytest

from memem_site.operations import undo
from memories import services
from memories.errors import ChangedSinceError, MememError
from memories.models import Event, Memory
from memories.vault import rescan, vault_files, writer
from memories.vault.audit import MINER, USER


def undo_last(**options):
    return undo.undo_change_set(undo.last_action(), **options)


def notes():
    return {each.id: vault_files.read(each.path).note for each in Memory.objects.all()}


@pytest.mark.parametrize(
    "action",
    [
        services.deprecate_memories,
        services.delete_memories,
        services.pin_memories,
        services.guard_memories,
        lambda memories: services.move_memories(memories, "blog"),
        lambda memories: services.tag_memories(memories, ["a", "b"]),
    ],
)
def test_an_action_on_several_notes_is_one_undo(save, action):
    memories = [save("Redis listens on port 6379"), save("Redis listens on port 6380"), save("Builds run nightly.")]
    before = notes()

    assert "3 memories" in action(memories).message and notes() != before
    assert "3 memories" in undo_last().message and notes() == before


def test_undo_goes_back_action_by_action_past_the_miners_upkeep(save):
    memory = save("First text.")
    services.edit_memory(memory, content="Second text.")
    services.edit_memory(memory, content="Third text.")
    with writer.change(MINER) as change:
        change.update(memory, cues=["a cue"])

    undo_last()
    undo_last()
    assert (Memory.objects.get().content, Memory.objects.get().cues) == ("First text.", ["a cue"])
    undo_last()
    assert not Memory.objects.active()
    with pytest.raises(MememError, match="no action"):
        undo_last()


def test_undoing_an_older_change_leaves_the_later_ones(save):
    memory = save("Text.", tags=["own"])
    older = services.tag_memories([memory], ["a"])
    services.tag_memories([memory], ["b"])
    services.move_memories([memory], "blog")

    undo.undo_change_set(older.change)

    assert (Memory.objects.get().tags, Memory.objects.get().project_id) == (["own", "b"], "blog")


@pytest.mark.parametrize("later", [["wiki"], ["wiki", "blog"]])
def test_what_changed_again_since_is_asked_about_before_anything_is_undone(save, later):
    both = [save("First."), save("Second.")]
    older = services.move_memories(both, "blog")
    for project in later:
        services.move_memories(both[:1], project)
    before = notes()

    with pytest.raises(ChangedSinceError, match="project of “First”"):
        undo.undo_change_set(older.change)
    assert notes() == before
    undo.undo_change_set(older.change, force=True)
    assert {each.project for each in notes().values()} == {"shop"}


def test_an_undo_that_can_do_nothing_says_so(save):
    memory = save("Text.")
    pinned = services.pin_memories([memory])
    undo.undo_change_set(pinned.change)
    with pytest.raises(MememError, match="already"):
        undo.undo_change_set(pinned.change)

    pinned = services.pin_memories([memory])
    services.delete_memories([memory])
    with pytest.raises(ChangedSinceError, match="deleted"):
        undo.undo_change_set(pinned.change)
    assert undo.undo_change_set(pinned.change, force=True).message.startswith("Nothing changed")


def test_undoing_an_undo_does_the_action_again(save):
    deleted = services.delete_memories([save("Text.")])

    undo.undo_change_set(undo_last().change)

    assert not Memory.objects.exists() and undo.last_action() == deleted.change


def test_events_from_before_the_newer_keys_still_undo(save):
    edited, deleted = save("First."), save("Second.")
    services.edit_memory(edited, content="Other.")
    services.delete_memory(deleted)
    next((vault_files.root().parent / ".trash").iterdir()).unlink()
    for event in Event.objects.all():
        for version in filter(None, [event.before, event.after]):
            for key in ("commands", "errors", "guard", "pinned", "only_on_branch", "triggers_checked"):
                del version[key]
        event.save()

    undo_last()
    undo_last()

    assert sorted(each.content for each in notes().values()) == ["First.", "Second."]


def test_a_report_counts_what_changed_what_did_not_and_what_failed(save):
    memories = [save("First."), services.deprecate_memory(save("Second.")), save("Third.")]
    vault_files.file(memories[2].path).write_text("---\nid: [\n---\nThird.")

    outcome = services.deprecate_memories(memories)

    assert outcome.message == "Deprecated 1 memory. 1 memory was already deprecated. 1 memory could not be changed."
    assert "not valid YAML" in outcome.failures[0]


def test_an_undo_gives_no_date_to_a_note_that_states_none(home):
    file = vault_files.file("memories/typed.md")
    file.write_text("Deploys are blue-green.\n")
    rescan.sync()
    Memory.objects.update(updated=date(2020, 1, 1))
    services.pin_memories(list(Memory.objects.all()))

    undo_last()

    assert not Memory.objects.get().pinned and "updated" not in file.read_text()


def test_a_step_of_an_unknown_kind_is_refused_before_any_note_goes_back(save):
    memory = save("Deploys are blue-green.")
    with writer.change(USER) as change:
        change.update(memory, pinned=True)
        change.record("teleport", "a step", None, None)

    with pytest.raises(MememError, match="teleport"):
        undo_last()

    assert Memory.objects.get().pinned
