"""The dashboard's figures and the playground."""

from datetime import timedelta

from django.contrib.messages.storage.cookie import CookieStorage
from django.test import RequestFactory
from django.utils import timezone
from playwright.sync_api import expect

from memem_site.admin import dashboard
from memem_site.admin.base import query_of
from memories.curation import usage
from memories.models import Repeat, RepeatCause
from recall.models import Delivery, Visit
from tests.support.browser import logged_in
from tests.support.home import context_of

CURE = "The linker needs the vendored headers, so run make vendor first."


def test_the_dashboard_counts_repeats_by_week_and_memories_by_the_day_they_were_added(save):
    memory = save(CURE, said_at=timezone.now() - timedelta(days=400))
    second = save("Answer briefly.")
    for weeks_ago, sessions, failures in [(1, 4, 2), (0, 20, 1)]:
        when = timezone.now() - timedelta(weeks=weeks_ago)
        ids = [f"{weeks_ago}-{number}" for number in range(sessions)]
        Visit.objects.bulk_create(Visit(session=id, project_id="shop", started=when) for id in ids)
        for id in ids[:failures]:
            usage.count_repeat(memory, id, RepeatCause.SAID_AGAIN, at=when)

    usage.count_repeat(second, "0-0", RepeatCause.SAID_AGAIN)  # a session is one repeat, however many notes failed

    shown = dashboard.page(RequestFactory().get("/")).context_data

    assert [week.rate for week in shown["repeats"]["weeks"][-3:]] == [0, 5, 0.5]
    assert shown["repeats"]["notes"] == [(memory, 3), (second, 1)]
    assert shown["added"]["bars"][-1]["count"] == 2


def test_a_mistyped_day_is_named_and_the_rest_of_the_query_stays(home):
    request = RequestFactory().get("/", {"q": "invoices", "since": "last spring"})
    request._messages = CookieStorage(request)

    query = query_of(request)

    assert (query.q, query.since) == ("invoices", None)
    assert ["is not a day" in str(each) for each in request._messages] == [True]


def test_the_playground_answers_as_each_hook_does_leaves_no_trace_and_survives_back(home, save):
    save(CURE, commands=["go build"], errors=["cannot find -lvec"], paths=["src/db.go"])
    save("Answer briefly.", kind="preference")
    save("Deploys need a ticket.", commands=["deploy"], guard=True)
    log = "compiling " * 300 + "\nld: cannot find -lvec"
    tries = [("command", "cd x && go build"), ("error", log), ("read", "src/db.go"), ("command", "deploy")]

    with logged_in(home) as page:
        page.get_by_role("link", name="Playground").click()
        shown = []
        for moment, text in tries:
            page.get_by_label("Prompt").fill(text)
            page.get_by_label("Moment").select_option(moment)
            with page.expect_navigation():
                page.get_by_role("button", name="Recall").click()
            shown.append(page.locator("#given").text_content())
        expect(page.get_by_text("A guard would stop this in shop")).to_be_visible()
        page.go_back()
        page.go_back()
        page.reload()
        expect(page.locator("#given")).to_contain_text(CURE)
        page.get_by_label("Prompt").fill("正在编译，请稍候。" * 5000 + log)
        with page.expect_navigation():
            page.get_by_role("button", name="Recall").click()
        expect(page.locator("#given")).to_contain_text(CURE)

    assert not (Delivery.objects.exists() or Repeat.objects.exists() or Visit.objects.exists())
    home.hook("SessionStart")
    assert shown[:3] == [context_of(home.hook("PreToolUse", tool_input={"command": "go build"}))] * 3


def test_the_dashboard_leads_with_the_report_which_the_menu_opens_too(home, save):
    save(CURE)

    with logged_in(home) as page:
        expect(page.locator("#content h2").first).to_have_text("You keep asking for")
        page.locator("header nav").get_by_role("link", name="Report").click()
        expect(page.locator("h1")).to_have_text("Report")
