import pytest

from memories import projects, queries, services
from memories.curation import review, rule_files
from memories.errors import MememError
from tests.support.home import context_of
from tests.support.mock_api import Reply, tool_use


@pytest.fixture
def shop(home):
    folder = home.repository("shop", "git@example.com:acme/shop")
    projects.scope_of(str(folder))
    return folder


def share(root, *memories, **options):
    rule_files.write(rule_files.plan(memories, root, **options))


def rules(root):
    return {file.name: file.read_text() for file in root.glob(".claude/rules/*")}


def test_the_diff_comes_first_and_only_a_yes_writes(home, shop, save):
    note = save("Never edit a merged migration.", evidence="you broke prod again", paths=["db/*.{sql,py}"])
    file = home.vault / "memem" / note.path
    file.write_text(file.read_text() + "<private>Bo did it.</private>\n")

    declined = home.memem("share", note.short_id, stdin="n\n")
    assert "+### Never edit a merged migration" in declined.stdout and not rules(shop)
    home.memem("share", note.short_id, stdin="y\n")

    (text,) = rules(shop).values()
    assert text.startswith('---\npaths:\n  - "db/*.{sql,py}"\n---\n') and text.count("Never edit a merged") == 1
    assert "prod" not in text and "Bo did" not in text
    assert home.run("git", "status", "--porcelain").stdout == "?? .claude/\n"


def test_a_note_that_says_more_than_its_title_is_shared_whole(shop, save):
    share(shop, save("Money is integer cents. Floats lost a cent on refunds."))

    assert "### Money is integer cents\n\nMoney is integer cents. Floats lost" in rules(shop)["memem.md"]


def test_a_corrected_note_is_reported_until_its_copy_is_replaced(home, shop, save):
    kept, old = save("Money is integer cents."), save("Postgres is on port 5433.")
    share(shop, kept, old)
    assert queries.open_proposals() == []

    new = save("Postgres is on port 5434.", replaces=[old.id], paths=["db/"])
    (proposal,) = queries.open_proposals()
    assert f"memem share {new.short_id}" in proposal.reason

    share(shop, new)
    text = "".join(rules(shop).values())
    assert "5434" in text and "cents" in text and "5433" not in text and queries.open_proposals() == []
    services.edit_memory(kept, content="Money is integer pence.")
    assert len(queries.open_proposals()) == 1
    rule_files.write(rule_files.removal([kept.short_id, new.id], shop))
    assert rules(shop) == {} and queries.open_proposals() == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_agents_md_keeps_its_own_text_and_form(shop, save, encoding):
    own = "# Agents\r\n\r\nRun `make test`.\r\n".encode(encoding)
    (shop / "AGENTS.md").write_bytes(own)
    note = save("Blocks end with\n<!-- memem:note-end -->\nand 中文 stays.", paths=["docs/*.md"])

    share(shop, note, in_agents_md=True)

    text = (shop / "AGENTS.md").read_bytes().decode(encoding)
    assert text.startswith(own.decode(encoding)) and "中文 stays.\r\n" in text and "`docs/*.md`" in text
    assert rule_files.plan([note], shop, in_agents_md=True).edits == []
    rule_files.write(rule_files.removal([note.short_id], shop))
    assert (shop / "AGENTS.md").read_bytes() == own


def test_what_cannot_be_shared_is_refused_with_the_cause(home, shop, save):
    retired, other = services.deprecate_memory(save("Old.")), save("Posts are Markdown.", project="blog")
    (shop / "AGENTS.md").symlink_to(home.path / "elsewhere.md")

    with pytest.raises(MememError, match="deprecated"):
        share(shop, retired)
    with pytest.raises(MememError, match="not a checkout of blog"):
        rule_files.destination([other], shop)
    with pytest.raises(MememError, match="leads out of the repository"):
        share(shop, save("New."), in_agents_md=True)


def test_a_file_that_git_ignores_and_a_branchs_note_are_refused(shop, save):
    (shop / ".gitignore").write_text(".claude/\n")
    note = save("Money is integer cents.")

    with pytest.raises(MememError, match=r"Git ignores \.claude/rules/memem\.md"):
        share(shop, note)
    with pytest.raises(MememError, match="only on the branch seed"):
        share(shop, save("Seed with seed.sh.", only_on_branch="seed"), in_agents_md=True)
    share(shop, note, in_agents_md=True)

    assert rules(shop) == {} and "cents" in (shop / "AGENTS.md").read_text()


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (services.delete_memory, ""),
        (services.deprecate_memory, ""),
        (lambda note: services.edit_memory(note, project="blog"), ""),
        (lambda note: services.edit_memory(note, only_on_branch="seed"), ""),
        (lambda note: services.edit_memory(note, paths=["billing/*.py"]), '"billing/*.py"'),
        (lambda note: services.edit_memory(note, content="Money is integer pence."), "pence"),
    ],
)
def test_reviews_main_answer_mends_the_copy_where_it_is(home, shop, save, change, left):
    clone = home.repository("clone", "git@example.com:acme/shop")
    note = save("Money is integer cents.")
    share(clone, note)

    change(note)
    (question,) = review.open_questions()
    review.settle(question, question.answers[0].choice)

    assert len(rules(clone)) == bool(left) and all(left in text for text in rules(clone).values())
    assert rules(shop) == {} and queries.open_proposals() == []


def test_a_deleted_note_can_be_taken_out_from_any_folder(home, shop, save):
    note = save("Money is integer cents.")
    share(shop, note)
    services.delete_memory(note)

    done = home.memem("share", "--remove", note.short_id, "--folder", str(home.path), "--yes")

    assert rules(shop) == {} and queries.open_proposals() == [], done.stderr


def test_a_shared_note_is_not_injected_again_in_that_checkout(home, shop, save):
    note = save("Invoices are numbered per country.", kind="convention", importance=5)
    share(shop, note)
    clone = home.repository("clone", "git@example.com:acme/shop")
    home.serve()

    def given(folder):
        event = {"cwd": str(folder), "session_id": folder.name}
        start = home.hook("SessionStart", source="startup", **event)
        prompt = home.hook("UserPromptSubmit", prompt="How are invoices numbered?", **event)
        return context_of(start) + context_of(prompt)

    assert "per country" in given(clone) and "per country" not in given(shop)


def test_a_teammates_claude_code_loads_the_rules_without_memem(home, shop, save, claude_api):
    (shop / "db" / "[id]").mkdir(parents=True)
    (shop / "db" / "[id]" / "schema.sql").write_text("select 1;")
    share(shop, save("Money is integer cents."), save("Name every index.", paths=["db/[id]/*.{sql,py}"]))
    claude_api.script.append(Reply([tool_use("Read", file_path=str(shop / "db" / "[id]" / "schema.sql"))]))

    home.claude("-p", "Look at the schema.")

    first, last = claude_api.sessions[0].text, claude_api.sessions[-1].text
    assert "integer cents" in first and "Name every index" not in first and "Name every index" in last
