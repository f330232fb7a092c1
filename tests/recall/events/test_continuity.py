"""Picking up where an earlier session stopped."""

from datetime import timedelta

import pytest
from django.utils import timezone

from memem_site.operations import erasing, reporting
from memories.system import deferred
from mining.models import Session
from recall.models import Delivery


@pytest.fixture
def worked(home, save):
    save("Invoices are numbered without gaps.")

    def worked(subject, days_ago=0, **options):
        day = timezone.localdate() - timedelta(days=days_ago) if days_ago else None
        return home.transcript(f"Work on the {subject}", f"The {subject} still lacks tests.", day=day, **options)

    return worked


def test_the_start_says_in_one_line_what_was_last_worked_on_here_within_two_weeks(home, hooks, worked):
    worked("importer", 15)
    worked("theme", cwd=home.path / "blog")
    assert hooks.start() == ""

    worked("exporter", 3)
    line = hooks.of("next").start()

    assert "exporter" in line and "\n" not in line and "importer" not in line
    assert hooks.of("next").start("compact") == ""


def test_this_branch_is_preferred_and_after_clear_the_session_just_left(home, hooks, worked):
    home.run("git", "checkout", "-b", "search", cwd=home.repository("shop")).check_returncode()
    left = worked("importer", 2, id="left")
    on_branch = worked("search box", 3)
    on_branch.write_text(on_branch.read_text().replace('"main"', '"search"'))
    worked("exporter")
    assert "search box" in hooks.start()

    hooks.of("left").fire("SessionEnd", reason="clear", transcript_path=str(left))

    assert "importer" in hooks.of("cleared").start("clear")


def test_only_a_prompt_that_asks_in_the_same_project_gets_the_hand_offs(home, hooks, worked):
    worked("importer", 1)
    elsewhere = hooks.of("blog", cwd=str(home.path / "blog"))
    hooks.start()

    assert hooks.prompt("continue the loop when a row is empty") == hooks.prompt("continue") == ""
    assert elsewhere.prompt("where were we?") == ""
    assert "importer still lacks tests" in hooks.prompt("我们上次做到哪里")


def test_the_days_or_the_subject_that_it_names_come_first(hooks, worked):
    worked("payment form", 6)
    worked("importer", 1)
    for number in range(4):
        worked(f"typo number {number}")
    hooks.start()

    assert "importer" in hooks.prompt("continue from yesterday").split("\n\n")[1]
    assert "payment form" in hooks.prompt("where were we with the payment form?").split("\n\n")[1]


def test_forgetting_a_session_leaves_no_copy_of_its_hand_off(hooks, worked):
    worked("Zanzibar importer", id="secret")
    assert "Zanzibar" in hooks.start() and "Zanzibar" in hooks.prompt("where were we")
    deferred.run()

    erasing.forget_sessions([Session.objects.get(id="secret")])

    assert "Zanzibar" not in str(list(Delivery.objects.values())) + hooks.of("next").prompt("where were we")


def test_a_hand_off_counts_at_its_length_in_what_memem_cost(hooks, worked):
    worked("importer", 1)
    given = hooks.start() + hooks.prompt("where were we?")
    deferred.run()

    assert reporting.report("shop").cost.characters == len(given) > 100
