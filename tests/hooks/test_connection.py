import json
import sys

import pytest

from hooks import api
from memories.system import state
from tests.support.tools import ROOT


@pytest.mark.parametrize("text", ["", "[]", "null", '{"port": 42', '{"port": 1}'])
def test_a_damaged_server_json_means_no_server_to_a_client_that_loads_no_json(home, text):
    (home.state / "server.json").write_text(text)
    script = "from hooks.client.connection import find_server; print(find_server())"

    with state.lock("server"):
        assert home.run(sys.executable, "-S", "-c", script, PYTHONPATH=str(ROOT)).stdout == "None\n"


def test_the_hook_loads_no_slow_module_on_its_usual_path(home):
    home.serve()
    command = [sys.executable, "-I", "-S", "-X", "importtime", ROOT / "hooks" / "entry.py", "hook"]

    done = home.run(*command, stdin=json.dumps(home.event("SessionStart")))

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert json.loads(done.stdout) and "hooks.client.connection" in loaded
    assert not loaded & {"os", "re", "json", "enum", "typing", "pathlib", "socket", "collections"}


def test_no_lone_surrogate_or_nul_gets_past_the_door_wherever_it_stands():
    body = json.dumps({"prompt": "a\ud83d", "tool_response": ["b\ud83d\0", {"c\ud83d": [["d\0"]]}], "cwd": None})

    assert api._parse(body.encode()) == {"prompt": "a?", "tool_response": ["b?", {"c?": [["d"]]}]}
