"""Codex can import Claude Code's sessions, as copies dated today."""

import json
import subprocess

from mining.sources.codex import Codex as CodexSource
from tests.support.agents import Codex


def import_claude_sessions(home):
    """As Codex's own `/import` does."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [home.bin / "codex", "app-server"], env=home.env, cwd=home.project, text=True, **pipes
    ) as app:

        def ask(method, params, awaited=""):
            print(json.dumps({"id": method, "method": method, "params": params}), file=app.stdin, flush=True)
            for reply in map(json.loads, app.stdout):
                assert "error" not in reply
                if reply.get("id", reply.get("method")) == (awaited or method):
                    return reply.get("result")
            raise AssertionError(f"Codex did not answer {method}")

        ask("initialize", {"clientInfo": {"name": "test", "version": "1"}, "capabilities": {"experimentalApi": True}})
        found = ask("externalAgentConfig/detect", {"includeHome": True, "cwds": [str(home.project)]})
        ask("externalAgentConfig/import", {"migrationItems": found["items"]}, "externalAgentConfig/import/completed")


def test_only_what_was_said_in_codex_is_read_of_an_imported_session(home):
    home.transcript("We deploy the zeppelin from staging", "Noted.", "And paint it blue", "Done.")
    with Codex(home) as codex:
        import_claude_sessions(home)
        [copy] = codex.transcripts()
        assert "zeppelin" in copy.read_text()
        reader = CodexSource().reader(copy)
        assert not list(reader) and not reader.skipped
        assert len(reader.abandoned) == 5  # so the turns that an earlier version stored are dropped

        codex.run("exec", "--skip-git-repo-check", "resume", copy.stem[-36:], "Now use port 6380")
        assert [turn.text for turn in CodexSource().reader(copy, reader.position)] == ["Now use port 6380", "OK"]

        codex.run("migrate-rollouts", "--apply")
        assert [turn.text for turn in CodexSource().reader(copy)] == ["Now use port 6380", "OK"]
