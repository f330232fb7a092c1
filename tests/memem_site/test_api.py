import re
import shutil
import stat

import pytest
import schemathesis
from hypothesis import given, settings

from memem_site.api import api
from tests.support.tools import eventually

SCHEMA = api.get_openapi_schema(path_prefix="/api/v1/")
ROUTES = [(method.upper(), path) for path, methods in SCHEMA["paths"].items() for method in methods]


def test_every_route_declares_its_reply():
    replies = {route: SCHEMA["paths"][route[1]][route[0].lower()]["responses"][200] for route in ROUTES}

    assert [route for route, reply in replies.items() if "$ref" not in str(reply)] == []


def test_a_memorys_life_through_the_api(home):
    home.serve()
    body = {"content": "Redis is on 6379.", "project": "shop", "tags": ["ops"], "importance": 4}
    saved = home.api("/memories", body)
    assert saved == {"outcome": "created", "id": saved["id"], "reason": "", "contradicts": []}
    assert home.api("/memories", body).items() >= {"outcome": "duplicate", "id": saved["id"]}.items()
    route = f"/memories/{saved['id']}"

    assert home.api(route, {"content": "Redis is on 6380."}, "PATCH")["tags"] == ["ops"]
    assert "6380" in next(home.notes.iterdir()).read_text()
    assert home.api(f"{route}/deprecate", {})["status"] == "deprecated"
    assert home.api("/recall", {"query": "redis"})["results"] == []
    assert home.api(f"{route}/restore", {})["valid_to"] is None
    assert home.api("/status")["memories"] == {"active": 1, "deprecated": 0, "held": 0}


def test_bad_requests_name_the_cause(home):
    home.serve()
    for body, status, cause in [
        ({"content": "x", "importance": 9}, 422, "importance"),
        ({"content": "x", "replaces": "ffffffff"}, 404, "No memory has the id"),
        ({"content": "x" * 5_000_000}, 413, "over the limit"),
    ]:
        code, text = home.request("POST", "/api/v1/memories", body)
        assert code == status and cause in text


def test_half_an_emoji_is_replaced_in_every_field(home):
    home.serve()
    half = "zeppelin \ud83d"

    saved = home.api("/memories", {"content": half, "title": half, "tags": [half], "cues": [half], "project": half})

    assert home.api(f"/memories/{saved['id']}")["cues"] == ["zeppelin ?"]
    assert home.api("/recall", {"query": half, "project": half})["results"][0]["content"] == "zeppelin ?"
    assert home.api("/transcripts/search", {"query": half, "folder": f"/{half}"}) == {"results": []}
    assert "no such file" in home.request("POST", "/api/v1/import", {"path": half})[1]


def test_every_route_refuses_a_missing_or_wrong_token_and_a_foreign_host(home):
    home.serve()
    for method, path in ROUTES:
        for headers, status in [
            ({"Authorization": ""}, 401),
            ({"Authorization": "Bearer é"}, 401),
            ({"Host": "x"}, 400),
        ]:
            assert home.request(method, path.replace("{id}", "0"), {}, **headers)[0] == status, (method, path)
    for headers, status in [({}, 200), ({"Authorization": "Bearer wrong"}, 401), ({"Authorization": ""}, 401)]:
        assert home.request("POST", "/api/v1/hooks?agent=claude-code", {}, Host="127.0.0.1", **headers)[0] == status
    for path in ("/admin/", "/api/v1/docs", "/api/v1/openapi.json"):
        assert [home.request("GET", path, **headers)[0] for headers in ({}, {"Host": "x"})] == [302, 400]


def test_a_login_link_works_once(home):
    server = home.serve()
    link = re.search(r"/admin/\S+", server.stdout.readline() + server.stdout.readline())[0]

    assert [home.request("GET", link)[0] for _ in range(2)] == [302, 403]


def test_state_files_are_private_and_the_token_is_new_at_each_start(bare_home):
    tokens = set()
    for _ in range(2):
        bare_home.json("stop")
        bare_home.serve()
        tokens.add(bare_home.address["token"])
        bare_home.api("/memories", {"content": "Redis is on 6379."})

    assert len(tokens) == 2
    assert [
        each.name for each in (bare_home.state, *bare_home.state.iterdir()) if each.stat().st_mode & stat.S_IRWXO
    ] == []


def test_the_running_server_follows_the_vault(home):
    home.serve()

    def finds(word):
        return bool(home.api("/recall", {"query": word})["results"])

    file = home.note("folder/a", "The zeppelin.")
    eventually(lambda: finds("zeppelin"))
    file.write_text("The submarine.")
    eventually(lambda: finds("submarine") and not finds("zeppelin"))
    index = home.vault / "memem" / "_index.md"
    eventually(lambda: index.exists() and "submarine" in index.read_text())
    shutil.move(file.parent, home.path / "outside")
    eventually(lambda: not finds("submarine"))


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_schemathesis_finds_no_server_error(home, save, method, path):
    memory = save("Redis is on 6379.")
    home.serve()
    operation = schemathesis.openapi.from_dict(SCHEMA)[path][method]
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @settings(max_examples=60)
    @given(modes[0] | modes[1] if operation.body or operation.query else modes[0])
    def check(case):
        if "id" in (case.path_parameters or {}) and len(str(case.path_parameters["id"])) % 2:
            case.path_parameters["id"] = memory.id
        address = home.address
        headers = {"Authorization": f"Bearer {address['token']}"}
        assert case.call(f"http://127.0.0.1:{address['port']}", headers=headers).status_code < 500

    check()


def test_a_note_with_overlong_keys_is_still_served(home):
    keys = ("source_session", "said_by", "branch", "only_on_branch", "replaced_by", "checksum", "reviewed")
    home.note("long", "Redis is on 6379.", id="a" * 150, **dict.fromkeys(keys, "x" * 300))
    home.serve()

    eventually(lambda: home.api("/status")["memories"] != {"active": 0, "deprecated": 0, "held": 0})

    assert home.api("/memories/aaaaaaaa")["branch"] == "x" * 300
