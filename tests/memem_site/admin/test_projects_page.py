from playwright.sync_api import expect

from memories import projects, services
from tests.support.browser import logged_in

expect.set_options(timeout=30_000)


def test_a_merge_is_previewed_and_undone_and_a_share_shows_its_diff_first(home, save):
    shop = home.repository("shop", "git@example.com:acme/shop")
    projects.scope_of(str(shop))
    note = save("Never edit a <b>merged</b> migration.", paths=["db/*.sql"])
    save("The till takes cards.", project="store")

    with logged_in(home) as page:
        page.goto("/admin/projects/")
        page.get_by_label("New name for shop").fill("Store")
        page.get_by_label("New name for shop").press("Enter")
        expect(page.get_by_text("Merge shop into store, which has 1 memory.")).to_be_visible()
        assert projects.scope_of(str(shop)).project == "shop"
        page.get_by_role("button", name="Merge").click()
        expect(page.get_by_text("shop is now store; 1 memory moved.")).to_be_visible()
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_label("New name for shop")).to_be_visible()
        assert projects.scope_of(str(shop)).project == "shop"

        page.goto("/admin/memories/memory/?project=shop")
        page.locator(".action-select").check()
        page.locator("select[name=action]").select_option("share")
        page.locator("button[name=index]").click()
        expect(page.locator("pre")).to_contain_text(f"+### {note.content}")
        assert not (shop / ".claude").exists()
        page.get_by_label("File").evaluate("select => select.value = 'agents'")  # as if before the page has followed
        page.get_by_role("button", name="Write into shop").click()
        expect(page.locator("pre")).to_contain_text("AGENTS.md")
        assert not (shop / ".claude").exists() and not (shop / "AGENTS.md").exists()
        page.get_by_label("File").select_option("rules")
        expect(page.locator("pre")).to_contain_text(".claude/rules/")
        page.get_by_role("button", name="Write into shop").click()
        expect(page.get_by_text("Changed 1 file")).to_be_visible()

        note = services.edit_memory(note, content="Never edit a released migration.")
        page.goto("/admin/review/")
        page.get_by_role("link", name="Share it again").click()
        expect(page.locator("pre")).to_contain_text(f"+### {note.content}")
        page.go_back()
        page.get_by_role("button", name="Mend the copy").click()
        expect(page.get_by_text("Updated the copy")).to_be_visible()

    assert note.content in next(shop.glob(".claude/rules/*.md")).read_text()
