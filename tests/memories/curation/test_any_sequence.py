"""Seeded random sequences of all that a user does to their notes."""

import random
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from memem_site.operations import undo
from memories import queries, services
from memories.curation.review import open_questions, settle
from memories.errors import ChangedSinceError
from memories.models import Event, Memory
from memories.vault import rescan, screening, tombstones, vault_files
from recall import ranking


class User:
    """Each text that they write has a word of its own, by which it can be found."""

    def __init__(self, home, seed):
        self.home, self.random, self.numbers = home, random.Random(seed), count(1000)
        self.words, self.secrets = set(), set()

    def text(self):
        self.words.add(word := f"w{next(self.numbers)}x")
        return self.random.choice([f"Remember {word}.", f"The local Redis listens on port {word}"])

    def some(self, most, **wanted):
        memories = list(Memory.objects.filter(**wanted).order_by("key"))
        return self.random.sample(memories, min(len(memories), self.random.randint(1, most)))

    def save(self, replaces=()):
        services.save_memory(services.draft(self.text(), project="shop"), replaces=replaces)

    def correct(self):
        self.save([each.id for each in self.some(2)])

    def edit(self):
        for memory in self.some(1):
            services.edit_memory(memory, content=self.text())

    def merge(self):
        if len(parts := self.some(3, status="active", project="shop")) > 1:
            services.merge_memories(parts)

    def act_in_bulk(self):
        plain = [
            services.deprecate_memories,
            services.restore_memories,
            services.delete_memories,
            services.pin_memories,
        ]
        tag = lambda memories: services.tag_memories(memories, [self.random.choice("abc")])  # noqa: E731
        move = lambda memories: services.move_memories(memories, self.random.choice(["shop", "blog"]))  # noqa: E731
        assert not self.random.choice([*plain, tag, move])(self.some(3)).failures

    def review(self):
        if question := next(open_questions(), None):
            settle(question, self.random.choice(question.answers).choice)

    def edit_by_hand(self):
        for memory in self.some(1):
            self.secrets.add(secret := f"s{next(self.numbers)}x")
            with vault_files.file(memory.path).open("a") as file:
                file.write(f"\n{self.text()} <private>{secret}</private>\n")
        rescan.sync()

    def vanish_and_return(self):
        before = list(Memory.objects.order_by("key").values("key", "id", "by_human", "cues", "status"))
        files = {vault_files.file(each.path): vault_files.file(each.path).read_bytes() for each in self.some(3)}
        for file in files:
            file.unlink()
        rescan.sync()
        for file, data in files.items():
            file.write_bytes(data)
        rescan.sync()
        assert list(Memory.objects.order_by("key").values("key", "id", "by_human", "cues", "status")) == before

    def undo_any(self):
        changes = list(Event.objects.filter(actor="user", undone_by="").order_by("pk").values_list("change", flat=True))
        with suppress(ChangedSinceError):
            undo.undo_change_set(self.random.choice(changes), force=self.random.random() < 0.5)


def state():
    """Spacing aside, since an edit moves a private passage to the end."""
    notes = [each.as_note() for each in Memory.objects.all()]
    return {note.id: replace(note, content=" ".join(note.content.split())) for note in notes}


def check(user):
    assert rescan.differences() == ([], []) and queries.problems() == []
    in_files = "".join(file.read_text() for file in user.home.vault.rglob("*.md"))
    in_history = str(list(Event.objects.values_list("before", "after")))
    assert [word for word in user.words if word not in in_files + in_history] == []
    assert [word for word in user.secrets if word not in in_files or word in in_history] == []
    memories = list(Memory.objects.all())
    for memory in memories:
        assert screening.cleaned(vault_files.read(memory.path).note) == memory.as_note()
        assert not tombstones.contains(memory.fingerprint, memory.project_id)
    for memory in user.some(3):
        word = next(word for word in sorted(user.words) if word in memory.content)
        recalled = [each.memory for each in ranking.recall(word, None, limit=50)]
        assert (memory in recalled) == (memory.status == "active")


@pytest.mark.parametrize("seed", range(6))
def test_no_text_is_lost_all_agree_and_undo_restores_what_was_there(home, seed):
    user = User(home, seed)
    undoable = [user.save, user.correct, user.edit, user.merge, user.act_in_bulk, user.act_in_bulk, user.review]
    user.save()
    for _ in range(40):
        step = user.random.choice([*undoable, user.edit_by_hand, user.vanish_and_return, user.undo_any])
        before, events = state(), Event.objects.count()
        step()
        if step in undoable and Event.objects.count() > events and user.random.random() < 0.4:
            undo.undo_change_set(undo.last_action())
            after = state()
            assert {id: after.pop(id) for id in before} == before, step.__name__
            assert {note.status for note in after.values()} <= {"deprecated"}
        check(user)
