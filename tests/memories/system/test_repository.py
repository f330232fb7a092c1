from memories.system import git


def test_an_empty_git_folder_is_no_repository(home):
    repository = home.repository("code")
    for folder in (home.project, repository / "src"):
        (folder / ".git").mkdir(parents=True)

    assert git.repository_at(home.project) is None
    assert git.repository_at(repository / "src").root == repository
