from hooks.answers import HOSTS, respond
from tests.support.transcripts import Script


def test_greetings_questions_and_scripted_runs_do_not_push_the_users_work_out(home):
    Script(home).exchange("Fix the rounding of invoices")
    for prompt in ("hi", "Thanks!", "where were we?", "你好"):
        Script(home).exchange(prompt)
    Script(home, entrypoint="sdk-cli").exchange("Write a commit message for the lockfile")

    start = {"hook_event_name": "SessionStart", "session_id": "new", "cwd": str(home.project), "source": "startup"}
    told = respond(HOSTS["claude-code"], start, {})["hookSpecificOutput"]["additionalContext"]

    assert "Last worked on here" in told and "Fix the rounding of invoices" in told
