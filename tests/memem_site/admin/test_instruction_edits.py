"""Mending a line of CLAUDE.md from the Review page, in a real browser."""

from playwright.sync_api import expect

from tests.memem_site.admin.test_browser import page, save

__all__ = ["page"]


def test_the_diff_is_shown_as_text_and_written_only_on_a_yes(home, page):
    file = home.project / "CLAUDE.md"
    file.write_text("# Shop\n\nAdd one with `npm add <b>`.\n")
    home.hook("SessionStart")
    save(home, "Use pnpm, not npm.")

    page.goto("/admin/review/")

    expect(page.locator(".notice")).to_contain_text("CLAUDE.md, line 3")
    expect(page.locator(".diff ins")).to_have_text("+Add one with `pnpm add <b>`.")
    assert "pnpm" not in file.read_text()
    page.get_by_role("button", name="Write this edit").click()
    expect(page.locator(".messagelist")).to_contain_text("Changed the line")
    assert "`pnpm add <b>`" in file.read_text()
