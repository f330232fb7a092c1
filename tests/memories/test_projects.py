import shutil
from pathlib import Path

from memories import projects, services
from memories.generated import pages, playbooks
from memories.models import Memory
from memories.storage import rescan


def test_a_project_is_a_repository_and_not_a_folder_name(home):
    first = home.repository("a/api", "git@example.com:a/api.git")
    second = home.repository("b/api", "https://example.com/b/api")
    (first / "src").mkdir()
    home.run("git", "worktree", "add", "-q", home.path / "feature", cwd=first).check_returncode()
    clone = home.repository("moved", "https://user:pw@example.com/a/api")

    names = [projects.for_folder(str(each)) for each in (first, first / "src", home.path / "feature", clone, second)]

    assert names == ["api", "api", "api", "api", "b-api"]
    shutil.rmtree(home.path / "feature")
    assert projects.for_folder(str(home.path / "feature")) == "api"


def test_an_override_wins_and_a_folder_outside_git_has_its_own_name(home):
    repository = home.repository("code")
    home.run("git", "config", "memem.project", "商城", cwd=repository)

    assert projects.for_folder(str(repository)) == "商城"
    assert projects.for_folder("/gone/report.v2") == "report.v2"
    assert projects.for_folder("/gone/general") != "general"


def test_renaming_moves_the_notes_the_folder_and_the_users_playbook_text(home, save):
    save("We deploy on Tuesdays.")
    pages.refresh()
    playbooks.file_for("shop").write_text(playbooks.read("shop") + "\nMy own line.\n")

    services.move_project("shop", "store")

    assert Memory.objects.get().project == projects.for_folder(str(home.project)) == "store"
    assert "My own line." in playbooks.read("store") and not playbooks.read("shop")


def test_a_note_that_still_has_a_projects_former_name_counts_for_the_present_one(home):
    home.note("uneditable", "---\n  id: aaaa1111\n  project: shop\n---\nFirst.")
    rescan.sync()
    services.move_project("shop", "store")
    home.note("late", "Second.", project="shop")
    rescan.sync()

    assert [each.project for each in Memory.objects.all()] == ["store", "store"]


def test_a_damaged_record_of_projects_is_kept_and_reported(home):
    (home.state / "projects.json").write_text('{"excluded": {"shop": true},}')
    projects.for_folder(str(home.repository("blog")))

    (problem,) = home.json("status")["problems"]
    assert "exclusions are off" in problem["message"] and '"shop"' in Path(problem["path"]).read_text()
