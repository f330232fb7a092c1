"""A call through Codex uses the user's stored login in its place, so that a renewed token is never lost."""

import base64
import json
import time

import pytest

from memories.system import agents
from tests.support.agents import Codex
from tests.support.mining import DECISION, mine
from tests.support.mock_api import MockAPI, Reply


def token(seconds_left):
    claims = {"exp": int(time.time() + seconds_left), "https://api.openai.com/auth": {"chatgpt_account_id": "made-up"}}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


class TokenServer(MockAPI):
    renewed = {"id_token": token(86_400), "access_token": token(86_400), "refresh_token": "made-up-second"}

    def _answer(self, request):
        return (200, {}, json.dumps(self.renewed)) if request.path == "/token" else (404, {}, "{}")


@pytest.mark.parametrize("store", ["", 'cli_auth_credentials_store = "auto"'])
def test_a_token_that_a_call_renews_is_the_users_afterwards(home, store):
    with Codex(home, [Reply('{"memories": []}', repeat=True)]) as codex, TokenServer() as tokens:
        home.configure(MEMEM_MINER_SETTLE_SECONDS=0, CODEX_REFRESH_TOKEN_URL_OVERRIDE=f"{tokens.url}/token")
        agents.record("codex", agents.Connection(time.time() - 60, [home.path / ".codex"]))
        codex.ask(DECISION)
        config, login = home.path / ".codex/config.toml", home.path / ".codex/auth.json"
        provider = config.read_text().replace('env_key = "MOCK_API_KEY"', "requires_openai_auth = true")
        provider = provider.replace('cli_auth_credentials_store = "file"', store)
        config.write_text(f'chatgpt_base_url = "{tokens.url}"\n{provider}')
        expired = {"id_token": token(-60), "access_token": token(-60), "refresh_token": "made-up-first"}
        login.write_text(
            json.dumps({"tokens": expired | {"account_id": "made-up"}, "last_refresh": "2020-01-01T00:00:00Z"})
        )

        report = mine()

    assert report["sessions"] == 1, report["miner"]
    assert codex.messages[-1].key == tokens.renewed["access_token"]
    assert json.loads(login.read_text())["tokens"]["refresh_token"] == "made-up-second"
