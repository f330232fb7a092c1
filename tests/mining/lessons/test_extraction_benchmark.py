import sys

from tests.support.model import lesson
from tests.support.tools import ROOT


def test_the_scorer_counts_lessons_extras_traps_and_invented_quotes(home, model):
    lessons = [
        lesson("Sessions last 12 hours, as staff share tablets.", "Security review says 12 hours at most"),
        lesson("Cookies are kept for 30 days.", "keep session cookies for 30 days"),
        lesson("Nobody said this."),
    ]
    model.replies["extract"] = lambda data: {"memories": lessons * (data["project"] == "reversal")}

    done = home.run(sys.executable, ROOT / "benchmarks" / "extraction.py", timeout=900)

    assert "| reversal | 1 | 1 | 1 | 1 | 1 |" in done.stdout, done.stderr
    assert "| Total | 11 | 1 | 1 | 1 | 1 |" in done.stdout
