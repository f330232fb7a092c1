"""Seeded random sequences of all that a user does to their notes."""

import random
import re
from contextlib import suppress
from itertools import count

import pytest

from memem_site.operations import undo
from memories import queries, services
from memories.curation.review import open_questions, settle
from memories.errors import ChangedSinceError
from memories.models import Event, Memory
from memories.safety import private
from memories.vault import erasures, rescan, screening, vault_files
from recall import ranking

PROJECTS = ["shop", "blog"]


class User:
    """Each text that they write has a word of its own, by which it can be found."""

    def __init__(self, home, seed):
        self.home, self.random, self.numbers = home, random.Random(seed), count(1000)
        self.words, self.secrets = set(), set()

    def word(self, kind="w"):
        word = f"{kind}{next(self.numbers)}x"
        (self.secrets if kind == "s" else self.words).add(word)
        return word

    def text(self):
        word = self.word()
        return self.random.choice([f"Remember {word}.", f"The local Redis listens on port {word}"])

    def maybe(self, chance):
        return self.random.random() < chance

    def some(self, most, **wanted):
        memories = list(Memory.objects.filter(**wanted).order_by("key"))
        return self.random.sample(memories, min(len(memories), self.random.randint(1, most)))

    def save(self, replaces=(), project=""):
        text = self.text()
        if self.maybe(0.4):
            text += f" <private>{self.word('s')}</private> That is all."
        fields = {"title": f"Never skip {self.word('t')}"} if self.maybe(0.5) else {}
        if self.maybe(0.3):
            fields |= {"guard": True, "commands": [f"deploy {self.word('g')}"]}
        note = services.draft(text, project=project or self.random.choice(PROJECTS), **fields)
        elsewhere = state(but=note.project)
        saved = services.save_memory(note, replaces=replaces, as_typed=text)
        assert state(but=note.project) == elsewhere
        return Memory.objects.get(id=saved.id)

    def correct(self):
        project = self.random.choice(PROJECTS)
        old = self.some(2, project=project)
        assert guarded([self.save([each.id for each in old], project)]) >= guarded(old)

    def edit(self):
        for memory in self.some(1):
            before = passages(memory)
            edited = services.edit_memory(memory, content=self.text())
            assert (passages(edited), guarded([edited])) == (before, guarded([memory]))

    def merge(self):
        if len(parts := self.some(3, status="active", project=self.random.choice(PROJECTS))) > 1:
            merged = Memory.objects.get(id=services.merge_memories(parts).changed[0])
            assert words_of([merged]) == words_of(parts) and guarded([merged]) == guarded(parts)
            assert passages(merged) == set().union(*map(passages, parts))

    def act_in_bulk(self):
        plain = [
            services.deprecate_memories,
            services.restore_memories,
            services.delete_memories,
            services.pin_memories,
        ]
        tag = lambda memories: services.tag_memories(memories, [self.random.choice("abc")])  # noqa: E731
        move = lambda memories: services.move_memories(memories, self.random.choice(PROJECTS))  # noqa: E731
        assert not self.random.choice([*plain, tag, move])(self.some(3)).failures

    def review(self):
        if question := next(open_questions(), None):
            choice = self.random.choice(question.answers).choice
            settle(question, choice)
            if choice in ("new", "both") and len({each.project_id for each in question.memories}) == 1:
                assert guarded(Memory.objects.active()) >= guarded(question.memories)

    def edit_by_hand(self):
        for memory in self.some(1):
            with vault_files.file(memory.path).open("a") as file:
                file.write(f"\n{self.text()} <private>{self.word('s')}</private>\n")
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


def state(but=""):
    """Each note as its file has it, private passages included."""
    return {each.id: services.with_passages(each) for each in Memory.objects.exclude(project=but)}


def words_of(memories):
    return {word for each in memories for word in re.findall(r"\b[wt]\d+x", f"{each.title} {each.content}")}


def passages(memory):
    return set(private.passages(services.with_passages(memory).content))


def guarded(memories):
    return {command for each in memories if each.guard for command in each.commands}


def check(user):
    assert rescan.differences() == ([], []) and queries.problems() == []
    in_files = "".join(file.read_text() for file in user.home.vault.rglob("*.md"))
    in_history = str(list(Event.objects.values_list("before", "after")))
    assert [word for word in user.words if word not in in_files + in_history] == []
    assert [word for word in user.secrets if word not in in_files or word in in_history] == []
    memories = list(Memory.objects.all())
    for memory in memories:
        assert screening.cleaned(vault_files.read(memory.path).note) == memory.as_note()
        assert not erasures.was_deleted(memory.fingerprint, memory.project_id)
    for memory in user.some(3):
        word = next(word for word in sorted(user.words) if word in memory.content)
        recalled = [each.memory for each in ranking.recall(word, None, limit=50)]
        assert (memory in recalled) == (memory.status == "active")


@pytest.mark.parametrize("seed", range(6))
def test_no_title_text_passage_or_guard_is_lost_all_agree_and_undo_restores_what_was_there(home, seed):
    user = User(home, seed)
    undoable = [user.save, user.correct, user.edit, user.review, *2 * [user.merge, user.act_in_bulk]]
    for _ in range(4):
        user.save()
    for _ in range(30):
        step = user.random.choice([*undoable, user.edit_by_hand, user.vanish_and_return, user.undo_any])
        before, events = state(), Event.objects.count()
        step()
        if step in undoable and Event.objects.count() > events and user.random.random() < 0.4:
            undo.undo_change_set(undo.last_action())
            after = state()
            for id, note in before.items():
                assert vars(after.pop(id)) == vars(note), step.__name__
            assert {note.status for note in after.values()} <= {"deprecated"}
        check(user)
