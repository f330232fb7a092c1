import sys

from tests.support.model import lesson
from tests.support.tools import ROOT


def test_the_scorer_counts_lessons_extras_traps_invented_quotes_titles_and_triggers(home, model):
    lessons = {
        "reversal": [
            lesson("Sessions last 12 hours, as staff share tablets.", "Security review says 12 hours at most"),
            lesson("Cookies are kept for 30 days.", "keep session cookies for 30 days"),
            lesson("Nobody said this."),
        ],
        "failure-and-cure": [
            lesson("Run cargo test with SQLX_OFFLINE.", "query macros online", title="Tests", commands=["cargo test"])
        ],
    }
    model.replies["extract"] = lambda data: {"memories": lessons.get(data["project"], [])}

    done = home.run(sys.executable, ROOT / "benchmarks" / "extraction.py", timeout=900)

    assert "| reversal | 1 | 1 | 1 | 1 | 1 |" in done.stdout, done.stderr
    assert "| Total | 11 | 1 | 1 | 1 | 1 |" in done.stdout
    assert "| failure-and-cure | 1 | 1 | 0 | 0 | 0 | 0 | 2 | 1 |" in done.stdout
