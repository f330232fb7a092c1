import os

import pytest

from memories import projects
from memories.system import git
from mining.models import Session
from tests.settings import OUTER_ENV
from tests.support import tools
from tests.support.mining import mine


def test_an_empty_git_folder_is_no_repository(home):
    repository = home.repository("code")
    for folder in (home.project, repository / "src"):
        (folder / ".git").mkdir(parents=True)

    assert git.repository_at(home.project) is None
    assert git.repository_at(repository / "src").root == repository


@pytest.fixture(params=["files", "reftable"])
def checkout(request, home):
    """A repository on the branch `main`, with its refs kept in each of git's two formats."""
    options = []
    if request.param == "reftable":
        program = OUTER_ENV.get("MEMEM_TEST_GIT") or tools.program("git")
        home.add_program("git", f'exec {program} "$@"')
        tools.require("--ref-format" in home.run("git", "init", "-h").stdout.replace("[no-]", ""), "Git 2.45 or later")
        options = ["--ref-format=reftable"]
    folder = home.path / "code"
    home.run("git", "init", "-q", "-b", "main", *options, folder).check_returncode()
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    home.run("git", *identity, "commit", "--allow-empty", "-m", "Start", cwd=folder).check_returncode()
    return folder


def test_the_branch_follows_each_checkout(home, checkout):
    def branch_after(*command, folder=checkout):
        home.run("git", *command, cwd=checkout).check_returncode()
        return projects.scope_of(str(folder)).branch

    worktree = home.path / "elsewhere"
    assert branch_after("status") == "main"
    assert branch_after("switch", "-c", "feature/支付") == "feature/支付"
    assert branch_after("worktree", "add", "-b", "fix", worktree, folder=worktree) == "fix"
    assert branch_after("-C", worktree, "switch", "-c", "next", folder=worktree) == "next"
    assert branch_after("status") == "feature/支付"
    assert branch_after("switch", "--detach") == ""
    assert projects.scope_of(str(worktree)).project == "code"


def test_a_branch_that_git_cannot_name_is_no_branch(home):
    folder = home.repository("code")
    (folder / ".git" / "HEAD").write_text("ref: refs/heads/.invalid\n")

    assert projects.scope_of(str(folder)).branch == ""


def test_a_transcript_that_names_the_reftable_stub_has_no_branch(home, model):
    file = home.transcript("We queue order emails in Postgres.", "Understood.")
    file.write_text(file.read_text().replace('"main"', '".invalid"'))

    mine()

    assert list(Session.objects.values_list("branch", "messages__branch")) == [("", "")] * 2


def test_the_variables_of_a_git_hook_lead_to_no_other_repository(home):
    ours, other = home.repository("ours"), home.repository("other")
    os.environ["GIT_DIR"] = str(other / ".git")

    assert git.run(ours, "rev-parse", "--absolute-git-dir").strip() == str(ours / ".git")
