import subprocess

import pytest

from hooks.answers import HOSTS, respond
from mining import worker
from mining.models import Message
from tests.support.transcripts import Script


@pytest.mark.parametrize(("folder", "is_given"), [("apps/web/src", True), ("", True), ("services/api", False)])
def test_a_note_about_one_app_does_not_reach_another(home, save, folder, is_given):
    subprocess.run(["git", "init", "-q", home.project], check=True)
    for each in ("apps/web/src", "services/api"):
        (home.project / each).mkdir(parents=True)
    save("Run the unit tests with vitest.", project=home.project.name, kind="convention", paths=["apps/web"])
    session = {"session_id": "s", "cwd": str(home.project / folder)}

    started = respond(HOSTS["claude-code"], session | {"hook_event_name": "SessionStart", "source": "startup"}, {})
    prompt = {"hook_event_name": "UserPromptSubmit", "prompt": "run the unit tests"}
    prompted = respond(HOSTS["claude-code"], session | prompt, {})

    assert ("vitest" in f"{started} {prompted}") == is_given


def test_a_turn_is_stored_with_its_folder(home):
    (home.project / "apps/web").mkdir(parents=True)
    script = Script(home)
    script.add("user", "Look at the web app.")
    script.add("user", "In this app, test with vitest.", cwd=str(home.project / "apps/web"))
    worker.read_what_is_new()

    assert [each.folder for each in Message.objects.order_by("pk")] == ["", "apps/web"]
