import os
import zipfile
from pathlib import Path

import pytest

from memem_site.operations import exporting, undo
from memem_site.operations.importing import import_path
from memories import projects, services
from memories.errors import MememError
from memories.exchange import playbooks
from memories.models import Memory
from memories.vault import rescan, vault_files
from tests.hooks.test_tools_keep_projects_apart import heard_of, three_projects
from tests.support.commands import run_json
from tests.support.home import Home


def notes(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.md")}


@pytest.fixture
def filled(home, save):
    projects.scope_of(str(home.repository("shop", "git@example.com:acme/shop")))
    old = save("Postgres is on port 5433.", cues=["tests hang"], evidence="it is 5433")
    save("Postgres is on port 5434.", replaces=[old.id], guard=True, commands=["psql"])
    home.note("mine/手写", "Typed by hand. <private>For my eyes.</private>", project="shop", aliases=["x"])
    rescan.sync()
    playbooks.file_for("shop").write_text(playbooks.read("shop") + "\nMy own line.\n")
    return home


def test_an_export_comes_back_whole_in_an_empty_install_and_twice_without_copies(filled, tmp_path):
    filled.json("mine", filled.transcript("The kiln must cool overnight.", "Understood."))
    archive = tmp_path / "all.zip"
    assert filled.json("export", archive, "--dialogue")["sessions"] == 1
    empty = Home(tmp_path / "empty")
    clone = empty.repository("elsewhere", "https://example.com/acme/shop")
    (clone / "CLAUDE.md").write_text("Run the linter.")

    first, second = empty.json("import", archive), empty.json("import", archive)

    assert (first["created"], first["sessions"], first["skipped"]) == (Memory.objects.count(), 1, [])
    assert (second["created"], second["sessions"]) == (0, 0) and notes(empty.notes) == notes(filled.notes)
    assert (empty.vault / "memem" / "playbooks" / "shop.md").read_text().count("My own line.") == 1
    assert "cool overnight" in empty.json("transcripts", "kiln")["results"][0]["text"]
    empty.json("import", clone / "CLAUDE.md")
    assert empty.json("recall", "linter")["results"][0]["project"] == "shop"


def test_the_dialogue_is_left_out_unless_asked_for(filled, tmp_path):
    filled.json("mine", filled.transcript("The kiln must cool overnight.", "Understood."))

    exporting.export(tmp_path / "notes.zip")

    with zipfile.ZipFile(tmp_path / "notes.zip") as archive:
        assert not any(b"kiln" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("part", ["", "memem", "memem/memories"])
def test_a_new_vault_takes_in_the_old_one_as_one_change(filled, part):
    filled.configure(MEMEM_OBSIDIAN_VAULT=filled.path / "new")

    assert filled.json("import", filled.vault / part)["created"] == 3

    assert notes(vault_files.file("memories")) == notes(filled.notes)
    assert "acme/shop" in "".join(file.read_text() for file in vault_files.file("projects").iterdir())
    undo.undo_change_set(undo.last_action())
    assert not Memory.objects.active().exists()


def test_an_archive_cannot_write_outside_the_vault_or_come_in_through_claude(filled, tmp_path):
    archive = tmp_path / "all.zip"
    exporting.export(archive)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("memories/../../escaped.md", "Outside.")
    services.delete_memory(Memory.objects.get(content__contains="Typed"))

    assert import_path(archive).created == 0 and not list(tmp_path.rglob("escaped.md"))
    with pytest.raises(MememError, match="Only `memem import`"):
        import_path(archive, guard=lambda file: "")


def test_an_export_overwrites_only_an_export(filled, tmp_path):
    (tmp_path / "thesis.zip").write_text("Mine.")

    with pytest.raises(MememError, match="not overwritten"):
        exporting.export(tmp_path / "thesis.zip")
    with pytest.raises(MememError, match="No such file"):
        exporting.export(tmp_path / "missing" / "all.zip")


def test_an_export_that_replaces_a_readable_one_is_private(home, tmp_path):
    exporting.export(archive := tmp_path / "notes.zip")
    archive.chmod(0o644)

    exporting.export(archive)

    assert archive.stat().st_mode & 0o777 == 0o600


def test_files_that_icloud_has_offloaded_are_named_and_do_not_stop_an_export(filled, tmp_path):
    for file in (filled.notes / "mine" / "手写.md", playbooks.file_for("shop")):
        file.rename(file.with_name(f".{file.name}.icloud"))
    (filled.notes / ".never-seen.md.icloud").touch()

    exported = exporting.export(archive := tmp_path / "all.zip")

    said = {Path(each.path).name: each.message for each in exported.problems}
    assert exported.memories == 3 and all("iCloud" in message for message in said.values())
    assert "without private passages" in said["手写.md"] and "left out" in said["never-seen.md"] + said["shop.md"]
    assert "never-seen.md: iCloud has taken it" in filled.memem("export", archive).stdout
    empty = Home(tmp_path / "empty")
    assert empty.json("import", archive)["created"] == 3
    assert "Typed by hand." in (empty.notes / "mine" / "手写.md").read_text()


def test_an_export_that_an_agent_runs_holds_only_its_route_and_says_so(home, save, monkeypatch, tmp_path):
    session = three_projects(home, save)
    monkeypatch.chdir(home.project)

    def exported():
        problems = run_json("export", tmp_path / "all.zip", "--dialogue")["problems"]
        with zipfile.ZipFile(tmp_path / "all.zip") as archive:
            return problems, b"".join(map(archive.read, archive.namelist())).decode()

    problems, text = exported()
    assert heard_of(text) == {"acme", "diary", "shop"} and not problems

    os.environ.update(CLAUDECODE="1", CLAUDE_CODE_SESSION_ID=session)
    (problem,), text = exported()

    assert heard_of(text) == {"diary", "shop"} and "acme" not in text and "other routes" in problem["message"]
