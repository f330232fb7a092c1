"""The report, in the terminal, the API, the admin and a new user's first session."""

import os
import re
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect
from rich.cells import cell_len

from memem_site import management
from memem_site.operations.reporting import Trend
from memories.errors import NotFoundError
from memories.models import Memory
from mining import worker
from mining.models import ModelCall, Occurrence
from recall import rule_log
from recall.models import RuleOutcome
from tests.support.browser import logged_in
from tests.support.commands import run_json
from tests.support.hooks import Hooks
from tests.support.transcripts import Script

REQUEST = "Please regenerate the OpenAPI client and its docs"
ERROR = "ModuleNotFoundError: No module named '<b>psycopg</b>'"


def earlier(home, count, request=REQUEST, *, fails=True):
    """Write sessions from before the installation, and return their ids."""
    scripts = [Script(home) for _ in range(count)]
    for script in scripts:
        script.exchange(request)
        if fails:
            script.bash("python manage.py migrate", ERROR, status=1)
        os.utime(script.file, (1e9, 1e9))
    return {script.file.stem for script in scripts}


def test_it_counts_requests_failures_rules_and_cost_and_each_count_opens(home, save):
    failing = earlier(home, 3)
    asking = failing | earlier(home, 1, fails=False)
    rule = save("Lint before each commit", kind="preference")
    for session, outcome in [("a", RuleOutcome.KEPT), ("b", RuleOutcome.KEPT), ("b", RuleOutcome.STOPPED)]:
        rule_log.record_outcome(rule.id, session, "shop", outcome)
    for project, outcome in [("shop", "ok"), ("shop", "offline"), ("blog", "ok")]:
        ModelCall.objects.create(project_id=project, outcome=outcome, input_tokens=900, output_tokens=70)
    given = Hooks(home, session_id="now").start()
    Hooks.restart()

    report = run_json("report", "--project", "shop")

    [request], [failure] = report["requests"], report["failures"]
    assert (request["text"], request["sessions"], request["examples"]) == (REQUEST, 4, [REQUEST] * 3)
    assert (failure["text"], failure["sessions"]) == (ERROR, 3)
    assert report["rules"] == [{"id": rule.id, "title": rule.title, "kept": 2, "broken": 0, "stopped": 1}]
    cost = report["cost"]
    assert (cost["calls"], cost["input_tokens"], cost["output_tokens"], cost["sessions"]) == (1, 900, 70, 1)
    assert len(rule.title) < cost["characters"] <= len(given)
    behind = {request["key"]: asking, failure["key"]: failing, rule.short_id: {"a", "b"}, "given": {"now"}}
    for key, sessions in behind.items():
        assert {each["session"] for each in run_json("report", "--open", key)["sessions"]} == sessions
    assert run_json("report", "--open", failure["key"])["sessions"][0]["what"] == f"{ERROR} ← python manage.py migrate"
    with pytest.raises(NotFoundError, match="Nothing in the report"):
        run_json("report", "--open", "r999999")


def test_a_period_counts_only_its_own_sessions_and_an_excluded_project_none(home):
    for day in ("2026-01-05", "2026-03-05", "2026-03-06"):
        home.transcript(REQUEST, "Done.", day=day)

    report = run_json("report", "--since", "2026-03-01")
    assert (report["sessions"], report["requests"][0]["sessions"]) == (2, 2)
    assert run_json("report", "--since", "2026-03-06")["requests"] == []
    run_json("exclude", "shop")
    assert run_json("report")["requests"] == run_json("report", "--project", "shop")["requests"] == []


def test_it_says_whether_something_became_rarer_after_its_note(home, save):
    for day in range(1, 5):
        home.transcript(REQUEST, "Done.", day=f"2026-01-0{day}")
    run_json("report")
    note = save("Regenerate the OpenAPI client after each API change")
    Occurrence.objects.update(memory_id=note.id)
    for request in (REQUEST, "Rename the login button", "Explain the tax rounding"):
        home.transcript(request, "Done.", day=timezone.localdate() + timedelta(days=2))

    [row] = run_json("report")["requests"]

    assert (row["note"], row["trend"]) == (note.id, {"before": 4, "of_before": 4, "after": 1, "of_after": 3})
    assert str(Trend(**row["trend"])) == "rarer: 4 of 4 sessions before, 1 of 3 since"
    assert str(Trend(4, 40, 0, 3)).startswith("too early") and str(Trend(4, 40, 3, 5)).startswith("no rarer")


def test_no_line_is_wider_than_the_terminal_in_chinese_either(home, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    earlier(home, 3, "改完接口以后把前端用的接口客户端重新生成一遍并且同步更新接口文档里面对应的示例和字段说明")

    management.run("report", [])

    lines = capsys.readouterr().out.splitlines()
    assert any("改完接口" in line and line.endswith("…") for line in lines) and max(map(cell_len, lines)) <= 80


def test_rows_line_up_whatever_the_length_of_their_keys(home, capsys):
    earlier(home, 10, fails=False)
    earlier(home, 2, "Compress the uploaded photos", fails=False)

    management.run("report", [])

    rows = re.findall(r"(?m)^ +\d+  (r\d+)( +)", capsys.readouterr().out)
    assert len({len(key) for key, _ in rows}) > 1 and len({len(key + gap) for key, gap in rows}) == 1


def test_the_first_session_hears_what_recurs_once_and_no_model_is_asked(home, model):
    earlier(home, 4)

    first = Hooks(home).start()

    assert "4 earlier sessions" in first and "asked in 4 sessions: “Please regenerate" in first
    assert f"failed in 4 sessions: “{ERROR}" in first and "/memem learn" in first
    assert "asked in" not in Hooks(home, session_id="next").start() and not model.messages


def test_a_long_history_is_told_of_at_a_prompt_once_it_is_read(home):
    earlier(home, 30, fails=False)
    hooks = Hooks(home)

    assert "asked in" not in hooks.start()
    worker.read_what_is_new()

    assert "asked in 30 sessions" in hooks.prompt("ok")


def test_learning_the_top_few_takes_one_call_and_leaves_the_history_unmined(home, model):
    earlier(home, 4, fails=False)
    lesson = {"title": "Regenerate the client", "content": "Regenerate the OpenAPI client after an API change."}
    model.replies["recurring"] = {"memories": [lesson | {"kind": "preference", "importance": 4, "evidence": REQUEST}]}

    learned = run_json("report", "--project", "shop", "--learn", "--yes")["learned"]

    assert [each["id"] for each in learned] == [Memory.objects.get().id] == [run_json("report")["requests"][0]["note"]]
    assert len(model.messages) == 1


def test_the_api_and_the_dashboard_show_it_and_a_count_leads_to_a_turn(home):
    earlier(home, 3)
    run_json("report")

    with logged_in(home) as page:
        [row] = home.api("/report?project=shop")["requests"]
        assert row["sessions"] == len(home.api(f"/report/{row['key']}")) == 3
        expect(page.locator("#report")).to_contain_text(ERROR)
        page.locator("#report li", has_text=REQUEST).get_by_role("link", name="3 sessions").click()
        expect(page.locator("#occasions li")).to_have_count(3)
        page.locator("#occasions a").first.click()
        expect(page.locator(".turn:target")).to_contain_text(REQUEST)
        page.goto("/admin/report/?project=shop&since=2999-01-01")
        expect(page.locator("#report")).not_to_contain_text(REQUEST)
        page.goto("/admin/report/?since=soon")
        expect(page.get_by_text("is not a day")).to_be_visible()
