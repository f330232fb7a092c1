import shutil

import pytest

from memories import queries, services
from memories.errors import MememError
from memories.models import Event, Memory
from memories.vault import erasures, rescan, vault_files, writer
from memories.vault.audit import MINER
from recall import ranking
from tests.support.tools import eventually, program

CONFLICT = "<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> other\n"


def is_buried(memory):
    return erasures.was_deleted(memory.fingerprint, memory.project_id) or erasures.resembles_deleted(memory.as_note())


def ops(memory):
    return list(Event.objects.filter(memory_id=memory.id).order_by("pk").values_list("op", flat=True))


@pytest.mark.parametrize("count", [2, rescan.BATCH + 1])
def test_notes_that_leave_together_are_not_deleted_and_return_as_they_were(home, count):
    for number in range(count):
        home.note(f"n{number}", f"Lesson {number}.", id=f"id{number:06}", source_type="mined")
    rescan.sync()
    last = Memory.objects.latest("path")
    vault_files.file(last.path).write_text(vault_files.file(last.path).read_text().replace("Lesson", "Edited lesson"))
    last = writer.refreshed(last)
    away = home.notes.rename(home.path / "away")
    home.notes.mkdir()

    rescan.sync()
    assert not Memory.objects.exists() and not is_buried(last)
    shutil.copytree(away, home.notes, dirs_exist_ok=True)
    rescan.sync()

    assert Memory.objects.get(key=last.key).by_human and ops(last)[-3:] == ["update", "leave", "return"]
    assert Event.objects.filter(op="return").count() == count


def test_a_checkout_under_a_running_server_deletes_nothing(home, save):
    def git(*arguments):
        identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
        assert home.run(program("git"), *identity, *arguments, cwd=home.vault).returncode == 0

    save("On both branches.")
    git("init", "-b", "early")
    git("add", ".")
    git("commit", "-m", "One note")
    git("checkout", "-b", "late")
    later = [save("Builds run on Fridays."), save("Invoices have no gaps.")]
    git("add", ".")
    git("commit", "-m", "Two more")
    home.serve()

    git("checkout", "--force", "early")
    eventually(lambda: Memory.objects.count() == 1)
    assert not any(map(is_buried, later))
    git("checkout", "--force", "late")
    eventually(lambda: Memory.objects.count() == 3)

    assert [ops(each) for each in later] == [["save", "leave", "return"]] * 2


def test_one_file_removed_by_hand_counts_as_deleted_until_it_returns(save):
    memory = save("Builds run on Fridays.")
    data = vault_files.file(memory.path).read_bytes()

    vault_files.file(memory.path).unlink()
    rescan.sync()
    assert is_buried(memory)
    vault_files.file(memory.path).write_bytes(data)
    rescan.sync()

    assert not is_buried(memory) and ops(memory) == ["save", "delete", "return"]


def test_renaming_a_note_without_an_id_buries_nothing(home):
    file = home.note("a", "Builds run on Fridays.")
    rescan.sync()
    file.rename(home.notes / "b.md")
    rescan.sync()

    assert not is_buried(Memory.objects.get())


def test_a_terminal_without_the_variable_finds_the_vault_and_a_new_vault_can_import_it(home):
    first, second = home.path / "first", home.path / "second"
    home.env.pop("MEMEM_OBSIDIAN_VAULT", None)
    home.json("save", "Builds run on Fridays.", MEMEM_OBSIDIAN_VAULT=str(first))

    assert len(home.json("recall", "builds on Fridays")["results"]) == 1
    assert home.json("import", first / "memem" / "memories", MEMEM_OBSIDIAN_VAULT=str(second))["created"] == 1
    assert len(list((second / "memem" / "memories").iterdir())) == 1


def test_cues_that_a_stash_takes_from_the_file_are_not_paid_for_again(save):
    memory = save("Builds run on Fridays.")
    committed = vault_files.file(memory.path).read_bytes()
    with writer.change(MINER) as change:
        change.update(memory, cues=["release day"], triggers_checked=True)

    vault_files.file(memory.path).write_bytes(committed)
    memory = writer.refreshed(memory)

    assert (memory.cues, memory.needs_cues, memory.needs_triggers) == (["release day"], False, False)
    assert vault_files.file(memory.path).read_bytes() == committed
    assert services.edit_memory(memory, importance=5).cues == ["release day"]
    assert services.edit_memory(memory, cues=[]).cues == []


def test_a_note_that_icloud_offloads_is_named_and_still_recalled(home, save):
    memory = save("Builds run on Fridays.")
    file = vault_files.file(memory.path)
    data = file.read_bytes()
    placeholder = file.rename(file.with_name(f".{file.name}.icloud"))
    placeholder.write_bytes(b"bplist00\0")

    rescan.sync()
    assert file.name in home.memem("doctor").stdout
    assert "iCloud" in queries.problems()[0]["message"] and ranking.recall("builds", None)
    with pytest.raises(MememError, match="iCloud"):
        services.deprecate_memory(memory)
    placeholder.unlink()
    file.write_bytes(data)
    rescan.sync()
    assert ops(memory) == ["save"] and queries.problems() == []


@pytest.mark.parametrize(
    "text",
    [
        "---\nid: aaaa1111\n---\n" + CONFLICT.format("Port 1.", "Port 2."),
        "---\n" + CONFLICT.format("status: deprecated", "status: held") + "---\nPort 1.",
        CONFLICT.format("---\nstatus: deprecated\n---\nPort 1.", "---\nid: b\n---\nPort 2.").replace("\n", "\r\n"),
        "Run:\n```\n" + CONFLICT.format("serve 1", "serve 2") + "```\n",
    ],
    ids=["text", "front matter", "whole file", "code"],
)
def test_a_note_with_merge_markers_is_left_out_and_reported(home, text):
    home.note("a", "Port 1.", id="aaaa1111")
    rescan.sync()
    memory = Memory.objects.get()
    home.note("a", text)
    rescan.sync()

    assert not Memory.objects.exists() and not is_buried(memory)
    assert "git merge" in queries.problems()[0]["message"]


def test_a_note_about_merge_markers_is_kept(save):
    assert save("A conflict looks like this:\n```\n" + CONFLICT.format("a", "b") + "```").status == "active"


@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "port (Ann's conflicted copy 2026-01-02)",
        "port.sync-conflict-20260102-101500-ABCDEFG",
        "port-DESKTOP-4F7K2LQ",
        "port-Ann’s MacBook Pro",
    ],
)
def test_a_conflicted_copy_is_reported_and_not_recalled_twice(home, name, has_id):
    front = {"id": "aaaa1111"} if has_id else {}
    copy = home.note(name, "Redis is on 6380.", **front)
    original = home.note("port", "Redis is on 6379.", **front)
    rescan.sync()

    assert [each.memory.content for each in ranking.recall("redis", None)] == ["Redis is on 6379."]
    assert [(each["path"], "conflicted" in each["message"]) for each in queries.problems()] == [(str(copy), True)]
    original.unlink()
    rescan.sync()
    assert "6380" in Memory.objects.get().content and "conflicted" in queries.problems()[0]["message"]
