"""The logs in the state folder."""

import logging

from memem_site.logs import StateLog


def test_a_log_that_cannot_be_written_prints_no_traceback(home, capsys):
    (home.state / "blocked.log").mkdir(parents=True)

    for name in ("blocked.log", "open.log"):
        StateLog(name).handle(logging.makeLogRecord({"msg": "A page cannot be rewritten"}))

    assert capsys.readouterr().err == "" and "A page" in (home.state / "open.log").read_text()
