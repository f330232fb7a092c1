from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from memem_site import access
from memories import projects
from mining import health, tasks, worker
from mining.models import Session
from recall.models import Delivery
from tests.support.browser import logged_in
from tests.support.tools import eventually
from tests.support.transcripts import DIALOGS, copy_into

LIST = "/admin/mining/session/"


@pytest.fixture
def admin(home):
    client = Client(headers={"host": "127.0.0.1"})
    client.get(access.login_link(80))
    return client


def test_an_action_says_what_it_did_and_why_not_the_rest(home, admin):
    for state in ("complete", "forgotten", "excluded", "parked"):
        Session.objects.create(id=state, state=state)
    Session.objects.create(id="client", state="history", project_id="client")
    projects.set_excluded("client", True)

    def act(action, *ids):
        page = admin.post(LIST, {"action": action, "_selected_action": ids}, follow=True)
        return sorted(map(str, page.context["messages"]))

    assert act("mine", "complete", "forgotten", "excluded", "client", "parked") == [
        "Nothing to do for 1 session that is complete.",
        "Nothing to do for 1 session that is forgotten.",
        "Nothing to do for 2 sessions that are excluded.",
        "Queued for mining: 1 session.",
    ]
    assert act("forget", "forgotten") == act("skip", "forgotten") == ["Nothing to do for 1 session that is forgotten."]
    assert act("skip", "complete", "parked") == ["Nothing to do for 1 session that is complete.", "Skipped: 1 session."]
    assert Session.objects.get(id="complete").state == "complete"


def test_last_active_sorts_by_the_date_that_it_shows(admin):
    now, day = timezone.now(), timedelta(days=1)
    Session.objects.create(id="copied", modified=now, last_turn_at=now - 9 * day)
    Session.objects.create(id="unread", modified=now - 5 * day)
    Session.objects.create(id="recent", modified=now - 7 * day, last_turn_at=now - day)

    def order(**query):
        return [each.id for each in admin.get(LIST, query).context["cl"].result_list]

    assert order() == order(o="-6") == order(o="6")[::-1] == ["recent", "unread", "copied"]


def test_an_excluded_projects_sessions_do_not_count_as_waiting(home, admin):
    for folder in ("/shop", "/client"):
        home.transcript("We always deploy on Tuesdays.", cwd=folder)
    worker.read_what_is_new()
    assert health.session_counts()["waiting"] == 2

    admin.post("/admin/projects/", {"action": "exclude", "project": "client"})
    assert health.session_counts()["waiting"] == 1

    home.transcript("This one is still going on.", cwd="/client")
    tasks.look_for_sessions()
    worker.work()
    assert list(Session.objects.filter(state="waiting").values_list("project", flat=True)) == ["shop"]


def test_the_history_estimate_leaves_out_excluded_projects(home, admin):
    for folder in ("/shop", "/client"):
        home.transcript("We always deploy on Tuesdays, after the standup.", "Noted.", cwd=folder)
    worker.read_what_is_new()
    Session.objects.update(state="history")
    projects.set_excluded("client", True)

    assert admin.get(LIST).context["estimate"].sessions == 1


def test_the_timeline_leads_from_a_hit_to_its_turn(home, admin):
    copy_into(home, DIALOGS)
    home.transcript("Another project's work")

    page = admin.get(f"{LIST}timeline/", {"project": "project", "q": "pnpm"})

    assert "Starting on the cache." in page.text and "Another project" not in page.text
    turn = page.context["hits"][0].turn
    session = admin.get(f"{LIST}{DIALOGS.stem}/change/", {"at": turn}).text
    assert f'#turn-{turn}"' in page.text and f'id="turn-{turn}"' in session
    assert "(refusing Bash: npm install) We use pnpm" in session and "Claude Code" in admin.get(LIST).text


def test_a_sessions_page_shows_what_it_was_given_and_why(home, admin, save):
    note = save("The build needs SHOP_TARGET to be set.", errors=["SHOP_TARGET is not set"], kind="fix")
    home.transcript("Build it", id="session")
    worker.read_what_is_new()
    home.serve()
    failure = {"tool_name": "Bash", "tool_input": {"command": "make <b>"}, "error": "error: SHOP_TARGET is not set"}
    home.api("/hooks", home.event("PostToolUseFailure", **failure))
    eventually(lambda: Delivery.objects.filter(trigger="error").exists())

    page = admin.get(f"{LIST}session/change/").text

    assert f"/memories/memory/{note.key}/" in page and "Failed command" in page
    assert "SHOP_TARGET is not set (from: make &lt;b&gt;)" in page and "<b>" not in page


def test_the_table_follows_the_miner_and_keeps_what_is_ticked(home):
    file = home.transcript("We always deploy on Tuesdays.")
    worker.read_what_is_new()
    with logged_in(home) as page:
        page.goto(LIST)
        page.locator(".action-select").check()

        home.json("mine", file)

        expect(page.locator(".field-memories")).to_have_text("1", timeout=30_000)
        expect(page.locator(".action-select")).to_be_checked()


def test_the_dashboard_retries_failed_sessions_itself(model, admin):
    Session.objects.create(id="parked", state="parked", error="It timed out.")
    page = admin.get("/admin/").text
    assert 'value="retry"' in page and "--retry" not in page

    admin.post("/admin/miner/", {"action": "retry"})

    assert Session.objects.get().state == "waiting"
