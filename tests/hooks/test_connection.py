import json
import sys

import pytest

from hooks.connection import find_server
from memories.system import state
from tests.support.tools import ROOT

RECORD = {"port": 4242, "pid": 7, "token": 'a:b,"c"', "version": "0.1.0"}


def test_server_json_is_read_as_json(home):
    more = {"address": "http://127.0.0.1:4242", "profiles": [{"port": 1}, None, 1.5]}
    (home.state / "server.json").write_text(json.dumps(RECORD | more, indent=4))

    with state.lock("server"):
        assert vars(find_server()) == RECORD


@pytest.mark.parametrize("text", ["", "[]", "null", '{"port": 42', '{"port": 1}'])
def test_a_damaged_server_json_means_no_server_to_a_client_that_loads_no_json(home, text):
    (home.state / "server.json").write_text(text)
    script = "from hooks.connection import find_server; print(find_server())"

    with state.lock("server"):
        assert home.run(sys.executable, "-S", "-c", script, PYTHONPATH=str(ROOT)).stdout == "None\n"
