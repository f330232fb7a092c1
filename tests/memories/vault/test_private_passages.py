"""A private passage is part of the user's file: memem never redacts, moves, restores or drops it."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memem_site.operations import undo
from memories import services
from memories.models import Event, Memory
from memories.safety import private
from memories.vault import rescan, vault_files

TYPED = "Port 5601. <private>password: Zx81kq0Pw7vv</private> Filter by tenant."


def note_with(home, text):
    file = home.note("a", text, id="aaaa1111")
    rescan.sync()
    return file


def edit_as_in_the_form(text):
    memory = Memory.objects.get()
    services.edit_memory(memory, expected_hash=memory.file_hash, content=text)


def undo_last():
    return undo.undo_change_set(Event.objects.latest("pk").change)


def test_the_command_and_the_api_save_a_passage_to_the_file_alone(home):
    home.memem("save", TYPED)
    home.serve()
    home.api("/memories", {"content": "Grafana is on 3000. <private>token=Qm27xv9Lk41bb8</private> Use SSO."})

    files = {file.name: file.read_text() for file in home.notes.iterdir()}
    assert sum(text.endswith(f"\n{TYPED}\n") for text in files.values()) == 1
    assert sorted(home.files_holding("Zx81kq0Pw7vv") + home.files_holding("Qm27xv9Lk41bb8")) == sorted(files)
    assert "Filter by tenant" in home.json("recall", "tenant filter")["results"][0]["content"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (TYPED, TYPED.replace("5601", "5602")),
        (
            "<private>a</private> One.\n\n<private>b</private>\n\nTwo.",
            "<private>a</private> 1.\n\n<private>b</private>\n\n2.",
        ),
        ("Ask first, then <private>Ops</private> deploy.", "Ask first, <private>Ops</private> deploy."),
        ("端口是5601。<private>别外传</private>按租户过滤。", "端口是5602。<private>别外传</private>按用户过滤。"),
        ("Port 1. <private>never closed", "Port 2, not 1. <private>never closed"),
    ],
)
def test_undoing_an_edit_leaves_each_passage_in_its_place(home, before, after):
    file = note_with(home, before)
    edit_as_in_the_form(after)
    assert file.read_text().endswith(f"\n{after}\n")

    undo_last()

    assert file.read_text().endswith(f"\n{before}\n")


def test_undo_neither_restores_a_deleted_passage_nor_publishes_a_wrapped_sentence(home):
    file = note_with(home, "Port 1. Ask in ops. Then deploy.<private>Old.</private>")
    edit_as_in_the_form("Port 2. <private>Ask in ops.</private> Then deploy.")

    undo_last()

    assert file.read_text().endswith("\nPort 1. <private>Ask in ops.</private> Then deploy.\n")


def test_undoing_a_deletion_after_the_trash_was_emptied_says_what_is_missing(home):
    note_with(home, TYPED)
    services.delete_memory(Memory.objects.get())
    (trashed,) = home.vault.rglob("a*.md")
    shutil.rmtree(trashed.parent)

    (remark,) = undo_last().skipped

    assert "no private passages" in remark
    assert "Filter by tenant" in vault_files.read(Memory.objects.get().path).note.content


WORDS = st.sampled_from(["Port", "1", ".", " ", " ", "\n", "租户"])
PASSAGES = st.sampled_from(["<private>x</private>", "<private>y z</private>", "<PRIVATE>\nq\n</PRIVATE>"])


@given(st.lists(WORDS | PASSAGES).map("".join), st.lists(WORDS).map("".join))
def test_any_edit_of_the_public_text_keeps_every_passage_and_adds_nothing(old, new):
    result = private.carried_over(old, new)

    assert sorted(private.passages(result)) == sorted(private.passages(old))
    assert "".join(private.strip(result).split()) == "".join(new.split())
