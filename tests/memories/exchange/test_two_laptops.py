"""Two homes whose vaults are clones of one git remote."""

import pytest

from tests.support.chat_server import ChatServer
from tests.support.home import Home, context_of
from tests.support.model import lesson

IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@example.com"]


def git(home, *arguments, cwd=None):
    done = home.run("git", *IDENTITY, *arguments, cwd=cwd or home.vault)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def exchange(*homes, how="--no-rebase"):
    """Each in turn commits, pulls and pushes. A conflict fails the pull."""
    for home in homes:
        git(home, "add", "-A")
        git(home, "commit", "-q", "--allow-empty", "-m", "Notes")
        git(home, "pull", "-q", how, "--no-edit")
        git(home, "push", "-q")


def settle(one, other, how="--no-rebase"):
    """What a pull brings may give memem something to write, but that soon ends."""
    for _ in range(3):
        exchange(one, other, one, how=how)
        assert one.json("sync")["problems"] == other.json("sync")["problems"] == []
        if not git(one, "status", "--porcelain") + git(other, "status", "--porcelain"):
            return
    pytest.fail("The two machines keep rewriting each other's files")


def recalled(home, folder, query):
    if not home.address:
        home.serve()
    results = home.api("/recall", {"query": query, "folder": str(folder)})["results"]
    return sorted(each["content"] for each in results)


@pytest.fixture
def laptops(tmp_path):
    one, other = Home(tmp_path / "one"), Home(tmp_path / "other")
    remote = tmp_path / "vault.git"
    git(one, "init", "-q", "--bare", "-b", "main", remote, cwd=tmp_path)
    git(one, "clone", "-q", remote, one.vault, cwd=tmp_path)
    git(one, "commit", "-q", "--allow-empty", "-m", "Start")
    git(one, "push", "-q", "-u", "origin", "HEAD:main")
    git(one, "branch", "-M", "main")
    git(other, "clone", "-q", remote, other.vault, cwd=tmp_path)
    yield one, other
    one.close()
    other.close()


def mine(home, api, folder, text):
    api.extracts(lesson(text))
    assert home.json("mine", home.transcript(f"Remember this. {text}", "Noted.", cwd=folder))["created"] == 1


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
def test_two_corrections_of_one_note_merge_cleanly_and_end_in_review(laptops, how):
    one, other = laptops
    old = one.json("save", "Staging is deployed with Capistrano.", "--project", "shop")["id"]
    exchange(one, other)
    ours = one.json("save", "Staging now runs on Kubernetes.", "--project", "shop", "--replaces", old)["id"]
    theirs = other.json("save", "We push to Heroku for previews.", "--project", "shop", "--replaces", old)["id"]

    settle(one, other, how)

    for home in laptops:
        review = home.memem("review", "--json").stdout
        assert ours[:8] in review and theirs[:8] in review
        assert home.json("show", old)["status"] == "deprecated"


def test_a_playbooks_overview_is_paid_for_once(laptops):
    one, other = laptops
    subjects = ["Invoices", "Refunds", "Baskets", "Coupons", "Receipts", "Parcels", "Suppliers", "Taxes"]
    for subject in subjects:
        one.note(subject, f"{subject} have a service.", project="shop", cues=["x"])
    with ChatServer() as api:
        api.replies["playbook"] = {"statements": [{"text": "It is all services.", "sources": [1, 2]}]}
        for home in laptops:
            home.add_model(api)

        one.json("mine")
        exchange(one, other)
        other.json("mine")

        assert len(api.inputs("playbook")) == 1
    assert "- It is all services." in (other.vault / "memem" / "playbooks" / "shop.md").read_text()
    assert git(other, "status", "--porcelain") == ""


def test_a_week_on_two_laptops_ends_with_clean_pulls_and_the_same_recall(laptops):
    one, other = laptops
    shop = one.repository("code/shop", "git@example.com:acme/shop.git")
    clone = other.repository("work/storefront", "https://example.com/acme/shop")
    namesake = other.repository("hobby/shop", "https://example.com/ann/shop")
    with ChatServer() as api:
        for home in laptops:
            home.add_model(api)
        api.replies["cues"] = lambda data: {"notes": [{"number": n["number"], "cues": ["x"]} for n in data["notes"]]}

        # Before their first pull, both name the repository, and `shop` is given to two.
        mine(one, api, shop, "Money is stored as integer cents.")
        mine(other, api, namesake, "Pottery prices are whole euros.")
        mine(other, api, clone, "Money is stored as integer cents, always.")
        settle(one, other)

        # One adds notes and pushes before their cues are paid for. The other mines meanwhile.
        port = one.json("save", "The tests need Postgres on port 5433.", "--project", "shop")["id"]
        exchange(one, other)
        mine(other, api, clone, "Invoices are numbered per country.")
        mine(one, api, shop, "Refunds go through the ledger service.")
        for home in (other, one):
            home.json("mine")
        cued = [note["content"] for call in api.inputs("cues") for note in call["notes"]]
        assert cued == ["The tests need Postgres on port 5433."]

    # One renames the project and writes in its playbook, while the other corrects the note that was just cued.
    with (one.vault / "memem" / "playbooks" / "shop.md").open("a") as playbook:
        playbook.write("\nAsk Bo before a release.\n")
    one.json("rename", "shop", "store", "--yes")
    other.json("save", "The tests need Postgres on port 5434.", "--replaces", port)
    settle(one, other)

    query = "money cents, Postgres port, invoices, refunds and pottery prices"
    assert (
        recalled(one, shop, query)
        == recalled(other, clone, query)
        == [
            "Invoices are numbered per country.",
            "Money is stored as integer cents, always.",
            "Money is stored as integer cents.",
            "Refunds go through the ledger service.",
            "The tests need Postgres on port 5434.",
        ]
    )
    assert recalled(other, namesake, query) == ["Pottery prices are whole euros."]
    assert "5434" in context_of(other.hook("UserPromptSubmit", cwd=str(clone), prompt="Which Postgres port for tests?"))
    for home in laptops:
        assert "seem to say the same" in home.memem("review", "--json").stdout
        assert (home.vault / "memem" / "playbooks" / "store.md").read_text().count("Ask Bo") == 1
        assert not [file for file in home.vault.glob("memem/**/*.md") if str(home.path) in file.read_text()]
