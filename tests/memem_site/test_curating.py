"""Listing, editing, undoing, reviewing and erasing from the terminal."""

import json
from pathlib import Path

import pytest

from memories import queries, services
from memories.models import Memory
from memories.search.terms import terms
from memories.system import backup
from memories.vault import rescan, vault_files
from mining.models import Message, Session
from tests.support.home import context_of
from tests.support.model import lesson

OLD, NEW = "The shop's Redis listens on port 6379", "The shop's Redis listens on port 6380"


def test_list_show_act_and_undo(home, save):
    first, second = save("Use pnpm.", kind="convention"), save("Builds run nightly.")
    save("Posts have slugs.", project="blog")

    assert [each["id"] for each in home.json("list", "--project", "shop", "--kind", "convention")["results"]] == [
        first.id
    ]
    assert "can match nothing" in home.memem("guard", first.short_id).stdout
    assert home.json("deprecate", first.short_id, second.short_id)["changed"] == [first.id, second.id]
    assert "Use pnpm [deprecated] [guard]" in home.memem("list", "--status", "deprecated").stdout
    assert "2 memories" in home.json("undo")["message"]
    assert home.memem("show", first.short_id).stdout.startswith(
        f"Use pnpm\n{first.short_id} · shop · convention · guard"
    )


def test_an_unknown_or_ambiguous_id_fails_with_the_cause_and_changes_nothing(home):
    home.note("a", "First.", id="aaaa1111-a")
    home.note("b", "Second.", id="aaaa1111-b")

    for id, cause in [("aaaa1111", "More than one"), ("ffff0000", "No memory has")]:
        done = home.memem("delete", "aaaa1111-a", id, "--json")
        assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True)
    assert Memory.objects.count() == 2


def test_a_correction_lands_in_the_project_of_what_it_replaces(home, save):
    saved = home.json("save", NEW, "--replaces", save(OLD).short_id)

    assert queries.get_memory(saved["id"]).project_id == "shop"


def test_undo_asks_before_it_overwrites_an_edit_by_hand(home, save):
    file = vault_files.file(services.edit_memory(save(OLD), content=NEW).path)
    file.write_text(file.read_text().replace("6380\n", "7000\n"))

    refused = home.memem("undo", "--json")
    assert refused.returncode == 1 and "changed again since" in refused.stderr and "7000" in file.read_text()
    assert home.memem("undo", stdin="y\n").returncode == 0 and Memory.objects.get().content == OLD


def test_edit_takes_the_whole_file_and_keeps_what_cannot_be_saved(home):
    file = home.note("a", "Port 1. <private>Ask.</private>", id="aaaa1111", aliases=["x"])

    def edit(*replacements):
        script = "".join(f" -e 's/{old}/{new}/'" for old, new in replacements)
        home.add_program("editor", f'sed {script} "$1" > "$1.new" && /bin/mv "$1.new" "$1"; echo noise')
        return home.memem("edit", "aaaa1111", "--json", EDITOR="editor", PATH=f"{home.bin}:/usr/bin:/bin")

    assert json.loads(edit(("Port 1", "Port 2"), ('"x"', '"y"')).stdout)["content"].strip() == "Port 2."
    assert '["y"]' in file.read_text() and "Port 2. <private>Ask.</private>" in file.read_text()

    error = edit(("Port 2", "Port 3"), ("aliases:.*", "status: maybe")).stderr
    assert "status is 'maybe'" in error and "Port 2" in file.read_text()
    assert "Port 3" in Path(error.partition("Your version is in ")[2].strip()).read_text()


@pytest.mark.parametrize(("meanwhile", "is_saved"), [("s/importance: 3/importance: 5/", True), ("s/6379/7000/", False)])
def test_a_change_made_while_the_editor_is_open_is_not_lost(home, save, meanwhile, is_saved):
    memory = save(OLD, title="Redis")
    file = vault_files.file(memory.path)
    home.add_program("editor", f'sed -i.bak {meanwhile!r} "{file}"; sed -i.bak s/6379/6380/ "$1"')

    done = home.memem("edit", memory.short_id, EDITOR="editor", PATH=f"{home.bin}:/usr/bin:/bin")

    note = vault_files.read(memory.path).note
    assert (note.content[-4:], note.importance) == (("6380", 5) if is_saved else ("7000", 3))
    assert ("Your version is in" in done.stderr) != is_saved


def test_a_mined_conflict_is_settled_in_review_and_the_hook_gives_what_was_kept(home, model, save):
    save(OLD)
    model.extracts(lesson(NEW))
    model.judges("replace", "Redis")
    home.transcript("Which port does the Redis listen on?", NEW)
    home.json("mine")
    (waiting,) = home.json("review")["waiting"]
    assert [(each["label"], each["content"]) for each in waiting["memories"]] == [("New", NEW), ("Old", OLD)]

    assert "deprecated 1 memory" in home.memem("review", stdin="what?\nn\n").stdout

    home.configure(MEMEM_ASSEMBLY="local")
    home.serve()
    given = context_of(home.hook("UserPromptSubmit", prompt="which port does the shop's Redis listen on?"))
    assert "6380" in given and "6379" not in given


def test_erasing_leaves_the_text_in_no_file(home, model, save):
    said = "The staging hint is quokkafeather, ask Marlowe"
    model.extracts(lesson("For staging, the hint is quokkafeather.", said))
    home.transcript(f"{said}. Lunch is at noon.", "Noted: QuokkaFeather it is.")
    home.json("mine")
    memory, kept = Memory.objects.get(), save("Builds run nightly.")
    home.configure(MEMEM_ASSEMBLY="local")
    home.serve()
    assert "quokka" in context_of(home.hook("UserPromptSubmit", prompt="is the staging hint quokkafeather?"))
    services.edit_memory(kept, see_also=[f"[[{Path(memory.path).stem}]]"])
    services.edit_memory(memory, content="For staging, the hint is now wombatscale.")
    file = vault_files.file(memory.path)
    file.with_stem(f"{file.stem} 2").write_bytes(file.read_bytes())
    rescan.sync()
    backup.make()
    (home.state / "events.jsonl.1").write_bytes((home.state / "events.jsonl").read_bytes())
    (home.state / "miner.log").write_text(f"It failed on: {said}")
    assert home.memem("delete", memory.short_id, "--erase", stdin="n\n").returncode == 1 and file.exists()

    home.json("delete", memory.short_id, "--erase", "--yes")

    assert {word: home.files_holding(word) for word in ("uokka", "wombat", "arlow")} == {
        "uokka": [],
        "wombat": [],
        "arlow": [],
    }
    assert list(Memory.objects.all()) == [kept] and Message.objects.filter(text__contains="Lunch is at noon").exists()
    assert "no undo" in home.memem("undo").stderr and backup.file().exists()


@pytest.mark.parametrize("text", ["备用服务器的口令提示是青花瓷猫", "My locker code is 48213"])
def test_a_note_that_was_deleted_before_can_still_be_erased_and_a_merge_that_repeats_it_is_named(home, save, text):
    memory = save(text)
    merged = Memory.objects.get(id=services.merge_memories([memory, save("Builds run nightly.")]).changed[0])
    services.delete_memory(memory)
    Session.objects.create(id="told", recalled=[" ".join(terms(text)), "lunch noon"])

    assert merged.short_id in home.json("delete", memory.short_id, "--erase", "--yes")["warnings"][0]
    home.json("delete", merged.short_id, "--erase", "--yes")

    assert home.files_holding(text[-5:]) == [] and Session.objects.get().recalled == ["lunch noon"]
