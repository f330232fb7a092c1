import json
import shutil
import unicodedata

import pytest

from memem_site.operations import renaming
from memories import projects
from memories.exchange import playbooks
from memories.models import Memory, Project
from memories.projects import scope, store
from memories.projects.record import KnownCheckout
from memories.system import deferred
from memories.vault import rescan


def git(home, folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    done = home.run("git", *identity, *arguments, cwd=folder)
    assert done.returncode == 0, done.stderr


def switched_off():
    store.exchange()
    return set(Project.objects.filter(excluded=True).values_list("name", flat=True))


def become_another_machine(home):
    """All that it has is the vault."""
    deferred.run()
    Project.objects.update(record={}, excluded=False)
    (home.state / "projects.json").unlink()


def in_the_vault(home):
    return "".join(f"{file.name}\n{file.read_text()}" for file in home.vault.rglob("*") if file.is_file())


def test_a_project_is_a_repository_and_not_a_folder_name(home):
    first = home.repository("a/api", "git@example.com:a/api.git")
    second = home.repository("b/api", "https://example.com/b/api")
    (first / "src").mkdir()
    home.run("git", "worktree", "add", "-q", home.path / "feature", cwd=first).check_returncode()
    clone = home.repository("moved", "https://user:pw@example.com/a/api")

    names = [
        projects.scope_of(str(each)).project for each in (first, first / "src", home.path / "feature", clone, second)
    ]

    assert names == ["api", "api", "api", "api", "b-api"]
    shutil.rmtree(home.path / "feature")
    assert projects.scope_of(str(home.path / "feature")).project == "api"


def test_a_repository_with_no_remote_is_known_on_other_machines_by_its_first_commit(home):
    ours, namesake = home.repository("one/api"), home.repository("two/api")
    git(home, namesake, "commit", "-q", "--amend", "--allow-empty", "-m", "Another start")
    copy, template = (shutil.copytree(ours, home.path / name / "api") for name in ("copy", "template"))
    assert [projects.scope_of(str(each)).project for each in (ours, template)] == ["api", "template-api"]
    shutil.rmtree(ours)
    assert projects.scope_of(str(template)).project == "template-api"

    become_another_machine(home)

    assert [projects.scope_of(str(each)).project for each in (namesake, copy)] == ["two-api", "api"]
    assert str(home.path) not in in_the_vault(home)


def test_a_clone_on_another_machine_is_the_project_of_a_repository_with_no_remote(home):
    ours = home.repository("one/api")
    clone, fork = (shutil.copytree(ours, home.path / name / "api") for name in ("clone", "fork"))
    git(home, clone, "remote", "add", "origin", "https://example.com/me/api")
    git(home, fork, "remote", "add", "origin", "https://example.com/client/api")
    assert projects.scope_of(str(ours)).project == "api"

    become_another_machine(home)

    assert [projects.scope_of(str(each)).project for each in (clone, fork)] == ["api", "client-api"]


def test_a_repository_keeps_its_project_and_a_copy_stays_apart_as_it_gets_a_commit_and_a_remote(home):
    ours = home.path / "one/api"
    git(home, home.path, "init", "-q", ours)
    assert projects.scope_of(str(ours)).project == "api"
    git(home, ours, "commit", "-q", "--allow-empty", "-m", "Start")
    early, late = (shutil.copytree(ours, home.path / name / "api") for name in ("early", "late"))
    assert [projects.scope_of(str(each)).project for each in (ours, early)] == ["api", "early-api"]

    git(home, ours, "remote", "add", "origin", "https://example.com/client/api")

    assert [projects.scope_of(str(each)).project for each in (ours, early, late)] == ["api", "early-api", "late-api"]


def test_copies_that_were_known_by_their_folders_keep_their_projects(home):
    first = home.repository("one/api")
    second = shutil.copytree(first, home.path / "two/api")
    with store.editing() as record:  # as release 0.2 stored them
        for name, folder in (("api", first), ("two-api", second)):
            record.claim(name, [f"{folder}/.git"])
            record.checkouts[str(folder)] = KnownCheckout(key=f"{folder}/.git", main_folder=folder)
    assert projects.scope_of(str(first)).project == "api"
    git(home, first, "remote", "add", "origin", "https://example.com/one/api")

    assert [projects.scope_of(str(each)).project for each in (first, second)] == ["api", "two-api"]


def test_a_second_clients_clone_does_not_join_the_first_through_the_folder_that_both_were_in(home):
    folder = home.path / "api"
    folder.mkdir()
    assert projects.scope_of(str(folder)).project == "api"
    assert projects.scope_of(str(home.repository("api", "https://example.com/one/api"))).project == "api"
    shutil.rmtree(folder)

    assert projects.scope_of(str(home.repository("api", "https://example.com/two/backend"))).project == "backend"


def test_an_override_wins_and_a_folder_outside_git_has_its_own_name(home):
    repository = home.repository("code")
    home.run("git", "config", "memem.project", "商城", cwd=repository)

    assert projects.scope_of(str(repository)).project == "商城"
    assert projects.scope_of("/gone/report.v2").project == "report.v2"
    assert projects.scope_of("/gone/general").project != "general"


def test_renaming_moves_the_notes_the_folder_and_the_users_playbook_text(home, save):
    save("We deploy on Tuesdays.")
    playbooks.refresh()
    playbooks.file_for("shop").write_text(playbooks.read("shop") + "\nMy own line.\n")

    renaming.rename("shop", "store")

    assert Memory.objects.get().project_id == projects.scope_of(str(home.project)).project == "store"
    assert "My own line." in playbooks.read("store") and not playbooks.read("shop")


def test_a_note_that_still_has_a_projects_former_name_counts_for_the_present_one(home):
    home.note("uneditable", "---\n  id: aaaa1111\n  project: shop\n---\nFirst.")
    rescan.sync()
    renaming.rename("shop", "store")
    home.note("late", "Second.", project="shop")
    rescan.sync()

    assert [each.project_id for each in Memory.objects.all()] == ["store", "store"]


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "git@github.com:Acme/shop.git",
            "git@work:acme/shop",
            "gh:acme/shop",
            "ssh://git@ssh.github.com:443/acme/shop",
        ],
        [
            "git@ssh.dev.azure.com:v3/acme/Web%20Shop/shop",
            "https://acme@dev.azure.com/acme/Web%20Shop/_git/shop",
            "https://acme.visualstudio.com/DefaultCollection/Web%20Shop/_git/shop",
            "acme@vs-ssh.visualstudio.com:v3/acme/Web%20Shop/shop",
        ],
        ["git@ssh.dev.azure.com:v3/acme/shop/shop", "https://dev.azure.com/acme/_git/shop"],
        ["git@bitbucket.org:acme/shop.git", "https://ann@bitbucket.org/acme/shop.git"],
        ["ssh://git@git.example.com:7999/WEB/shop.git", "https://git.example.com/bitbucket/scm/web/shop.git"],
        ["/srv/git/shop.git", "file:///srv/git/shop.git"],
    ],
)
def test_every_spelling_of_a_remote_is_one_project(home, spellings):
    if "git@work:acme/shop" in spellings and not shutil.which("ssh"):
        pytest.skip("ssh is not installed")
    (home.path / ".ssh").mkdir()
    (home.path / ".ssh" / "config").write_text("Host other work\n  HostName github.com\n")
    git(home, home.path, "config", "--global", "url.git@github.com:.insteadOf", "gh:")
    clones = [home.repository(f"clone{number}", url) for number, url in enumerate(spellings)]
    another = home.repository("another", spellings[0].replace("shop", "blog"))

    assert {projects.scope_of(str(each)).project for each in clones} == {"clone0"}
    assert projects.scope_of(str(another)).project == "another"
    assert "/srv" not in in_the_vault(home) and str(home.path) not in in_the_vault(home)


def test_a_remote_with_several_urls_is_found_by_each(home):
    first = home.repository("first", "git@example.com:acme/shop.git")
    git(home, first, "remote", "set-url", "--add", "origin", "git@mirror.example.org:backup/shop.git")
    git(home, first, "remote", "add", "template", "git@example.com:acme/template.git")
    others = {"a": "https://mirror.example.org/backup/shop", "b": "https://example.com/acme/shop"}
    others["c"] = "https://example.com/acme/template"

    folders = [first, *(home.repository(name, url) for name, url in others.items())]

    assert [projects.scope_of(str(each)).project for each in folders] == ["first", "first", "first", "c"]


def test_a_repository_keeps_its_project_when_it_gains_a_remote_or_changes_owner(home):
    folder = home.repository("code/api")
    names = [projects.scope_of(str(folder)).project]
    for command in (["add", "origin", "git@example.com:ann/api"], ["set-url", "origin", "git@example.com:acme/api"]):
        git(home, folder, "remote", *command)
        names.append(projects.scope_of(str(folder)).project)

    assert names == ["api", "api", "api"]


def test_git_is_asked_only_when_its_configuration_changes_and_may_be_missing(home):
    folder = home.repository("code")
    (home.path / "extra").write_text('[memem]\n\tproject = "first" ; a comment\n')
    git(home, folder, "config", "include.path", "~/extra")
    assert projects.scope_of(str(folder)).project == "first"
    (home.path / "extra").write_text("[memem] project = second\n")
    assert projects.scope_of(str(folder)).project == "second"
    unseen = home.repository("unseen", "git@example.com:a/b")

    home.add_program("git", f"touch {home.path}/started")
    assert projects.scope_of(str(folder)).project == "second" and not (home.path / "started").exists()

    (home.bin / "git").unlink()
    home.configure(PATH=home.bin)
    assert projects.scope_of(str(unseen)).project == "unseen"
    (home.path / "extra").touch()  # git is due to be asked again, and cannot be
    assert projects.scope_of(str(folder)).project == "second"


@pytest.mark.parametrize("name", [".worktrees/3", ".claude/worktrees/fix/src", "../blog.worktrees/3"])
def test_a_removed_worktree_that_was_never_seen_belongs_to_its_repository(home, name):
    folder = home.repository("blog", "git@example.com:a/blog")

    assert projects.scope_of(str((folder / name).resolve())).project == "blog"


def test_a_submodule_has_its_own_project_and_its_parents(home):
    parent, library = home.repository("app", "git@example.com:a/app"), home.repository("library")
    git(home, parent, "submodule", "add", "-q", library, "vendor/library")

    assert projects.scope_of(str(parent / "vendor" / "library")).projects == ("library", "app")
    assert projects.scope_of(str(home.repository("app/unrelated"))).projects == ("unrelated",)


def test_a_dotfiles_repository_in_a_linked_home_swallows_no_folder(home, tmp_path):
    home.repository(".")
    (tmp_path / "link").symlink_to(home.path)
    home.configure(HOME=tmp_path / "link")
    projects.scope_of(str(tmp_path / "link"))

    assert [projects.scope_of(str(tmp_path / "link" / name)).project for name in ("shop", "gone")] == ["shop", "gone"]


def test_a_session_belongs_to_the_repository_that_it_worked_in(home):
    code, blog = home.path / "code", home.repository("code/blog")
    library = home.repository("library")
    files = [str(blog / "new" / "post.md"), str(library / "a.py"), str(library / "b.py")]

    assert scope.worked_in("s", str(code), [str(code)] * 5, files).project == "blog"
    assert scope.worked_in("s", str(code), [str(code)], files[1:]).project == "code"
    seen = [scope.enter("s", str(code), file).project for file in ("", files[1], files[0], "")]
    assert seen == ["code", "code", "blog", "blog"]
    assert scope.present_folder(str(code)) == str(blog)


def test_a_session_keeps_the_project_that_its_folder_held_when_it_ran(home):
    folder = home.repository("workspace", "git@example.com:a/api")
    first = scope.enter("first", str(folder)).project
    shutil.rmtree(folder)
    home.repository("workspace", "git@example.com:b/api")
    second = scope.enter("second", str(folder)).project

    assert first != second
    assert [scope.as_it_was(each, str(folder / "src")).project for each in ("first", "second")] == [first, second]


def test_the_exclude_setting_covers_other_spellings_and_worktrees_elsewhere(home):
    folder = home.repository(unicodedata.normalize("NFD", "Clients/Café"), "git@example.com:cafe/secret")
    git(home, folder, "worktree", "add", "-q", home.path / "elsewhere")
    home.configure(MEMEM_EXCLUDE="~/clients/CAFÉ")

    assert projects.scope_of(str(folder)).excluded and projects.scope_of(str(home.path / "elsewhere")).excluded
    shutil.rmtree(home.path / "elsewhere")
    assert projects.scope_of(str(home.path / "elsewhere")).excluded
    assert projects.is_project_excluded("café") and not projects.is_project_excluded("shop")
    assert "secret" not in in_the_vault(home)


def test_excluding_a_project_takes_its_name_and_remote_out_of_the_vault(home):
    folder = home.repository("client", "git@example.com:bigcorp/portal")
    projects.scope_of(str(folder))
    assert "bigcorp" in in_the_vault(home)

    projects.set_excluded("Client", True)
    renaming.rename("client", "customer")

    assert switched_off() == {"customer"}
    assert not any(word in in_the_vault(home) for word in ("client", "customer", "bigcorp", "portal"))
    become_another_machine(home)
    assert projects.is_project_excluded("customer")
    assert projects.scope_of(str(folder)).excluded and "bigcorp" not in in_the_vault(home)


def test_the_record_of_version_0_1_moves_into_the_vault(home):
    blog, client = home.repository("blog", "git@example.com:a/blog"), home.repository("client", "git@example.com:c/x")
    former = {
        "identities": {"example.com/a/blog": "blog", f"{blog}/.git": "blog", "example.com/c/x": "client"},
        "roots": {str(blog): "blog", "/gone/worktree": "blog"},
        "aliases": {"blog": "journal"},
        "excluded": {"client": True},
    }
    (home.state / "projects.json").write_text(json.dumps(former))

    assert projects.scope_of("/gone/worktree").project == projects.scope_of(str(blog)).project == "journal"
    assert switched_off() == {"client"} and projects.scope_of(str(client)).excluded
    assert "client" not in in_the_vault(home) and str(home.path) not in in_the_vault(home)
    become_another_machine(home)
    assert projects.scope_of(str(home.repository("elsewhere", "https://example.com/a/blog"))).project == "journal"


@pytest.mark.parametrize("remote", [None, "", "git@example.com:acme/{}"])
def test_a_name_that_is_used_again_takes_neither_its_former_folder_nor_its_exclusion(home, remote):
    a, c = (home.path / name if remote is None else home.repository(name, remote.format(name)) for name in "ac")
    projects.set_excluded(projects.scope_of(str(a)).project, True)
    projects.scope_of(str(c))

    renaming.rename("a", "b")
    renaming.rename("c", "a")

    assert [projects.scope_of(str(each)).project for each in (a, c)] == ["b", "a"]
    assert [projects.scope_of(str(each)).excluded for each in (a, c)] == [True, False]


def test_two_spellings_that_version_0_1_kept_apart_become_one_project(home):
    first = home.repository("shop", "https://git.example.com/scm/web/shop.git")
    second = home.repository("other", "ssh://git@git.example.com:7999/web/shop.git")
    former = {
        "identities": {"git.example.com/scm/web/shop": "shop", "git.example.com/web/shop": "other"},
        "roots": {str(first): "shop", str(second): "other"},
        "excluded": {"shop": True},
    }
    (home.state / "projects.json").write_text(json.dumps(former))

    names = {projects.scope_of(str(first)).project, projects.scope_of(str(second)).project}

    assert (
        names == {projects.canonical("shop")} == {projects.canonical("other")}
        and projects.scope_of(str(first)).excluded
    )


def test_a_plain_folder_under_the_exclude_setting_is_an_excluded_project(home):
    (home.path / "clients" / "acme").mkdir(parents=True)
    home.configure(MEMEM_EXCLUDE="~/clients:*/secret/*")
    projects.scope_of("/work/secret/deep/plans")

    assert [projects.is_project_excluded(name) for name in ("acme", "plans", "shop")] == [True, True, False]


def test_a_folder_that_was_renamed_keeps_its_project_when_it_becomes_a_repository(home):
    renaming.rename(projects.scope_of(str(home.project)).project, "store")

    assert projects.scope_of(str(home.repository("shop", "git@example.com:acme/shop"))).project == "store"


def test_after_a_sessions_first_event_finding_its_project_makes_no_query(home, django_assert_num_queries):
    first, second = home.repository("first"), home.repository("second")
    scope.enter("s", str(first))

    with django_assert_num_queries(0):
        seen = [scope.enter("s", str(each)).project for each in (first, second, first)]

    assert seen == ["first", "second", "first"]


def test_another_process_learns_where_a_session_was(home):
    folder = home.repository("workspace", "git@example.com:a/api")
    first = scope.enter("s", str(folder)).project
    deferred.run()
    shutil.rmtree(folder)
    home.repository("workspace", "git@example.com:b/api")
    scope._live.cache_clear()

    assert scope.as_it_was("s", str(folder)).project == first != projects.scope_of(str(folder)).project
    scope.forget("s")
    assert scope.as_it_was("s", str(folder)).project != first
