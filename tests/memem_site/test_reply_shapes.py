"""Scripts rely on the `--json` and API replies, so a released key may never go or change its type.

`fixtures/reply-shapes.json` holds what 0.2 replied. New keys need no entry there.
"""

import json

from django.test import Client

from memem_site import access
from tests.support.commands import run_json
from tests.support.tools import FIXTURES


def shape(value, path=""):
    """Every key's path with its type, such as `.results[].id: str`."""
    found = {f"{path}: {type(value).__name__}"}
    if isinstance(value, dict):
        for key, each in value.items():
            found |= shape(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            found |= shape(each, f"{path}[]")
    return found


def furnish(home):
    home.repository("shop", "git@example.com:acme/shop.git")
    lists = {"tags": ["ops"], "cues": ["cache"], "paths": ["cache.py"], "commands": ["redis-cli"], "errors": ["NOAUTH"]}
    dates = {"created": "2026-01-02", "updated": "2026-01-03", "said_at": "2026-01-03T10:00:00Z"}
    home.note("redis", "Redis is on port 6379.", id="aaaa1111", project="shop", kind="convention", **lists, **dates)
    home.note("undated", "Exports need a BOM.", id="bbbb2222", project="shop")
    home.note("held", "Deploys are on Fridays.", id="cccc3333", project="shop", status="held")
    (home.notes / "broken.md").write_bytes(b"\x00\xff\x00")
    (home.project / "docs").mkdir()
    (home.project / "docs" / "notes.md").write_text("Invoices are numbered without gaps.\n")
    (home.project / "docs" / "empty.md").write_text("")
    home.add_program("codex", "exit 0")
    home.configure(EDITOR="true")
    home.transcript("How are the zeppelin photos stored?", "In the bucket.", id="dddd4444-0000-4000-8000-000000000000")


def replies(home):
    """Each command and route once, in an order that gives all of them something to say."""
    found = {}
    client = Client(headers={"Authorization": f"Bearer {access.TOKEN}", "Host": "127.0.0.1"})

    def command(*words, name=None):
        reply = found[name or words[0]] = run_json(*words)
        return reply

    def route(method, path, body=None, *, id="aaaa1111", status=200):
        response = client.generic(method, f"/api/v1{path.format(id=id)}", json.dumps(body or {}), "application/json")
        assert response.status_code == status, response.content
        found[f"{method} {path}" + ("" if status == 200 else f" {status}")] = response.json()

    furnish(home)
    for name in ("setup", "sync", "mine", "status", "doctor", "list", "review", "recent"):
        command(name)
    command("mine", "--history", "--dry-run", name="mine --dry-run")
    command("mine", "--history", "--yes", name="mine --history")
    command("mine", "--pause", name="mine --pause")
    turn = command("transcripts", "zeppelin photos")["results"][0]["turn"]
    command("transcripts", "--open", turn, name="transcripts --open")
    command("recall", "redis port")
    command("recall", "redis port", "--explain", name="recall --explain")
    command("brief", "Which port is Redis on?")

    route("GET", "/ping")
    route("GET", "/status")
    route("POST", "/hooks", home.event("SessionStart", source="startup"))
    route("POST", "/recall", {"query": "redis port", "explain": True})
    route("POST", "/briefing", {"query": "Which port is Redis on?"})
    route("POST", "/transcripts/search", {"query": "zeppelin photos"})
    route("POST", "/transcripts/open", {"turn": turn})
    route("POST", "/recent")
    route("POST", "/import", {"path": str(home.project / "docs"), "dry_run": True})
    route("POST", "/memories", {"content": "Refunds go through the ledger."})
    route("POST", "/memories", {"content": "x", "importance": 9}, status=422)
    route("GET", "/memories")
    route("GET", "/memories/{id}")
    route("GET", "/memories/{id}", id="ffffffff", status=404)
    route("PATCH", "/memories/{id}", {"importance": 5})
    route("POST", "/memories/{id}/deprecate")
    route("POST", "/memories/{id}/restore")

    command("save", "Releases are tagged on Mondays.")
    command("why")
    for name in ("show", "edit", "pin", "guard", "deprecate", "restore"):
        command(name, "aaaa1111")
    command("share", "aaaa1111", "--folder", home.project, "--dry-run")
    command("review", "cccc3333", "--choose", "new", name="review --choose")
    command("delete", "bbbb2222")
    command("undo")
    command("events")
    command("delete", "cccc3333", "--erase", "--yes", name="delete --erase")
    command("import", home.project / "docs")
    command("export", home.path / "export.zip")
    command("rename", "shop", "store", "--yes")
    command("forget", "dddd4444")
    command("connect", "codex")
    command("disconnect", "codex")
    command("open", "--print")
    command("status", name="status, from the server")
    command("stop")
    return found


def test_no_released_key_is_lost_or_changes_its_type(home):
    released = json.loads((FIXTURES / "reply-shapes.json").read_text())

    now = {name: shape(reply) for name, reply in replies(home).items()}

    assert [f"{name} {key}" for name, keys in released.items() for key in keys if key not in now[name]] == []
