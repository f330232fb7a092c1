"""Private passages in the admin's form, in a real browser."""

import shutil

from playwright.sync_api import expect

from tests.memem_site.admin.test_browser import page

__all__ = ["page"]
PASSAGE = "<private>password: Zx81kq0Pw7vv</private>"


def save(page, text):
    page.get_by_label("Text").fill(text)
    page.get_by_role("button", name="Save").click()


def test_a_passage_stays_as_the_user_left_it(home, page):
    said = page.locator(".messagelist")
    page.goto("/admin/memories/memory/add/")
    save(page, f"Port 5601. {PASSAGE} Filter by tenant.")
    expect(page.get_by_label("Text")).to_have_value(f"Port 5601. {PASSAGE} Filter by tenant.")
    (file,) = home.notes.iterdir()
    assert home.files_holding("Zx81kq0Pw7vv") == [file.name]

    save(page, f"Port 5602. {PASSAGE} Filter by tenant.")
    said.get_by_role("button", name="Undo").click()
    expect(said).to_contain_text("Undone.")
    assert file.read_text().endswith(f"\nPort 5601. {PASSAGE} Filter by tenant.\n")

    page.goto("/admin/memories/memory/?q=tenant")
    page.get_by_role("link", name="Port 5601").click()
    save(page, "Port 5601.  Filter by tenant.")
    expect(said).to_contain_text("Saved")
    assert "private" not in file.read_text()

    file.write_text(file.read_text().replace("Filter by tenant.", "<private>Filter by tenant.</private>"))
    save(page, "Port 5603. Filter by tenant. Use SSO.")
    expect(page.get_by_text("The file changed")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    expect(said).to_contain_text("Saved")
    assert file.read_text().endswith("\nPort 5603. <private>Filter by tenant.</private> Use SSO.\n")

    file.write_text(file.read_text().replace("<private>Filter by tenant.</private> ", ""))
    save(page, "Port 5604. <private>Filter by tenant.</private> Use SSO.")
    expect(page.get_by_label("Text")).to_have_value("Port 5604.  Use SSO.")

    page.get_by_role("button", name="Delete").click()
    expect(said).to_contain_text("trash")
    (trashed,) = home.vault.rglob(file.name)
    shutil.rmtree(trashed.parent)
    said.get_by_role("button", name="Undo").last.click()  # the first is for saving what was typed
    expect(said).to_contain_text("no private passages")
