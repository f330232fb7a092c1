"""Housekeeping erases by age, so it must not believe a clock that jumps."""

from datetime import timedelta
from unittest import mock

from django.utils import timezone

from memem_site.server import retention
from mining.models import Message, ModelCall
from tests.support.mining import DECISION, mine


def what_is_left_after_passes(*days_ahead):
    for days in days_ahead:
        with mock.patch.object(timezone, "now", return_value=timezone.now() + timedelta(days=days)):
            retention.trim()
    return Message.objects.exclude(text="").exists(), ModelCall.objects.exists()


def test_a_clock_that_is_ahead_for_some_hours_erases_nothing_and_real_age_still_does(home, model):
    home.transcript(DECISION, "Yes.")
    mine()

    assert what_is_left_after_passes(730, 730.5, 0, 1, 800, 2, -3000, 3) == (True, True)
    assert what_is_left_after_passes(730, 731) == (False, False)
