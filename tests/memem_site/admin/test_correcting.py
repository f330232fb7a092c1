"""Correcting and undoing in a real browser."""

from playwright.sync_api import expect

from tests.memem_site.admin.test_browser import page, save

__all__ = ["page"]
LIST = "/admin/memories/memory/"


def act_on_all(page, action, value=""):
    page.goto(LIST)
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option(action)
    page.locator("input[name=value]").fill(value)
    page.get_by_role("button", name="Go").click()


def projects_of(home):
    return [each["project"] for each in home.api("/memories")["results"]]


def test_bulk_actions_are_undone_whole_and_a_later_change_is_asked_about(home, page):
    ids = [save(home, text) for text in ("First.", "Second.", "Third.")]
    said = page.locator(".messagelist")

    act_on_all(page, "delete")
    expect(said).to_contain_text("Moved 3 memories to the vault's trash")
    said.get_by_role("button", name="Undo").click()
    expect(said).to_contain_text("Undone.")
    assert projects_of(home) == ["shop"] * 3

    act_on_all(page, "move", "blog")
    expect(said).to_contain_text("Moved 3 memories")
    home.api(f"/memories/{ids[0]}", {"project": "wiki"}, method="PATCH")
    said.get_by_role("button", name="Undo").click()
    expect(said).to_contain_text("the project of “First” changed again since")
    assert sorted(projects_of(home)) == ["blog", "blog", "wiki"]
    said.get_by_role("button", name="Undo anyway").click()
    expect(said).to_contain_text("Undone.")
    assert projects_of(home) == ["shop"] * 3


def test_the_form_keeps_private_text_and_triggers_through_a_clash_a_double_click_and_a_second_login(home, page):
    page.goto(f"{LIST}add/")
    page.get_by_label("Text").fill("Use pnpm. <private>one</private>")
    page.get_by_label("Guard").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".notice")).to_contain_text("can match nothing")
    (file,) = home.notes.iterdir()

    file.write_text(file.read_text() + "<private>two</private>\n")
    page.get_by_label("Text").fill("Use pnpm 9. <private>one</private> <private>three</private>")
    page.get_by_label("Commands").fill("npm install\nnpm i")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The file changed")).to_be_visible()
    page.context.request.get(home.json("open", "--print")["url"])
    page.get_by_role("button", name="Save").dblclick()

    expect(page.locator(".messagelist")).to_contain_text("Saved")
    assert all(f"<private>{word}</private>" in file.read_text() for word in ("one", "two", "three"))
    (memory,) = home.api("/memories")["results"]
    assert (memory["content"].strip(), memory["commands"], memory["guard"]) == (
        "Use pnpm 9.",
        ["npm install", "npm i"],
        True,
    )


def test_review_shows_all_rivals_by_date_and_then_the_proposals(home, page):
    for port in (6379, 6380, 6381):
        save(home, f"The local Redis listens on port {port}")
    save(home, "Deploy the web service with the script.")
    save(home, "Deploy the web service using the script.")
    page.goto("/admin/review/")
    expect(page.locator(".prose")).to_have_count(3)
    expect(page.locator(".prose").first).to_contain_text("New")

    page.get_by_role("button", name="Keep the new").click()
    expect(page.locator(".messagelist")).to_contain_text("port 6381”, and deprecated 2 memories")
    page.get_by_role("button", name="Merge them").click()

    expect(page.get_by_text("Nothing awaits review")).to_be_visible()
    assert home.api("/memories")["total"] == 2
