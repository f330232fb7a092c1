"""A page shows a rule's trial without reading the transcripts on each load."""

from django.test import RequestFactory

from memem_site.admin import review
from memem_site.templatetags.memem import trial_of
from mining import worker
from tests.mining.trials.test_arming import history, state
from tests.mining.trials.test_replay import begin


def test_a_rule_is_tried_again_only_after_more_work(home, save):
    rule = save("Never force a push.", commands=["git push"], must_not_have=["--force"])
    script = begin(home)
    script.bash("git push --force")
    worker.read_what_is_new()
    first = trial_of(rule)["trial"]
    assert len(first.breaks) == 1 and trial_of(rule)["trial"] is first

    script.exchange("Once more")
    script.bash("git push --force origin main")
    worker.read_what_is_new()

    assert len(trial_of(rule)["trial"].breaks) == 2


def test_review_gives_a_trials_figures_once(home, model):
    history(home, "npm install", "npm install", "ls", "ls")
    state(home, model)

    page = review.inbox(RequestFactory().get("/")).render().text

    assert "only watched" in page and page.count("past sessions it was due") == 1
