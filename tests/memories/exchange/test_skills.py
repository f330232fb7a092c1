"""`memem share` writes a procedure as a skill."""

import frontmatter
import pytest

from memories import projects, queries
from tests.support.commands import run_json

STEPS = "1. `npm version patch`\n2. `npm publish`"


@pytest.fixture
def shop(home):
    folder = home.repository("shop", "git@example.com:acme/shop")
    projects.scope_of(str(folder))
    return folder


def share(shop, note, *options):
    run_json("share", note.short_id, "--folder", shop, "--yes", *options)
    return sorted(shop.glob(".*/skills/*/SKILL.md"))


@pytest.mark.parametrize("title", ['Release: "bump", then publish', "发布新版本"])
def test_each_agent_gets_a_skill_with_the_steps(shop, save, title):
    files = share(shop, save(STEPS, title=title, kind="procedure", evidence="cut one, damn it"))
    assert [file.parts[-4] for file in files] == [".agents", ".claude"] and not (shop / ".claude" / "rules").exists()
    for file in files:
        skill = frontmatter.load(file)
        assert skill.metadata == {"name": file.parent.name, "description": title}
        assert STEPS in skill.content and "damn" not in skill.content


def test_a_correction_takes_the_skills_place_and_removal_leaves_nothing(shop, save):
    old = save(STEPS, title="Cut a release", kind="procedure")
    share(shop, old)
    new = save(f"{STEPS} --tag next", title="Cut a prerelease", kind="procedure", replaces=[old.id])
    files = share(shop, new)
    assert len(files) == 2 and all("--tag next" in file.read_text() for file in files)
    assert queries.open_proposals() == []
    share(shop, new, "--remove")
    assert list(shop.glob(".*/skills/*")) == []


def test_the_real_claude_code_is_offered_the_skill(home, shop, save, claude_api):
    [_, file] = share(shop, save(STEPS, title="Cut a release", kind="procedure"))
    home.claude("-p", stdin="Hello")
    assert file.parent.name in claude_api.sessions[-1].text
