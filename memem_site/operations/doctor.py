"""The checks behind `doctor`. Each finding comes with its fix."""

import importlib.util
import json
import os
import platform
import shlex
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.utils import timezone

from hooks.agents.connecting import describe_agents
from hooks.client import launch
from hooks.client.connection import find_server, is_held
from memem_site import database
from memem_site.operations import status
from memem_site.server import retention
from memories.errors import MememError
from memories.exchange import imports, playbooks
from memories.exchange.syncing import catch_up
from memories.models import Memory, NoteFile, Playbook
from memories.projects import store
from memories.search import keywords, semantic
from memories.system import backup, state
from memories.system.files import TEMPORARY_PREFIX, write_atomically
from memories.vault import rescan, vault_files
from mining import control, health
from mining.environment import claude_dir
from mining.health import MinerState
from mining.llm import claude_cli, gateway

_MEND = "Run `memem doctor --fix`."


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    fix: str = ""
    vital: bool = False  # memem cannot do its job without it


@dataclass(frozen=True)
class Diagnosis:
    verdict: Literal["HEALTHY", "DEGRADED", "FAILING"]
    checks: list[Check]


def diagnose(*, fix: bool = False) -> Diagnosis:
    """Run every check. With `fix`, first mend what can be mended safely."""
    checks = [replace(each, fix="") if each.ok else each for each in _checks(fix=fix)]
    failed = [each.vital for each in checks if not each.ok]
    if any(failed):
        return Diagnosis("FAILING", checks)
    return Diagnosis("DEGRADED" if failed else "HEALTHY", checks)


def _checks(*, fix: bool) -> Iterator[Check]:
    if settings.CONFIG_ERROR:  # every other check, and every repair, depends on the settings
        yield Check("settings", False, settings.CONFIG_ERROR, "Correct that, and run this again.", vital=True)
        return
    if fix:
        _mend()
    elif cause := store.damage():  # the other checks need to know the projects
        yield Check("projects", False, f"{state.path(store.FILE.name)} is damaged ({cause}).", _MEND, vital=True)
        return
    elif not NoteFile.objects.exists():  # a vault that was never read has not drifted
        catch_up()
    write_capabilities()

    versions = f"{platform.python_version()}, with SQLite {sqlite3.sqlite_version}"
    yield Check("python", sqlite3.sqlite_version_info >= (3, 35), versions, "Use SQLite 3.35 or newer.", vital=True)
    try:
        importlib.import_module("mcp.server.mcpserver")
        yield Check("mcp", True, "the SDK loads")
    except ImportError as error:
        yield Check("mcp", False, f"the MCP tools cannot load: {error}", f"Delete {sys.prefix} and install again.")
    if health.is_logged_out():
        health.check_login()
    yield from (Check(each.name, each.ok, each.detail, each.fix) for each in gateway.examine())
    yield from (Check(each.name, not each.to_do, each.summary, " ".join(each.to_do)) for each in describe_agents())
    if uv := _find_uv():
        yield Check("uv", True, uv)
    else:
        needed = sys.prefix == str(state.path("venv"))
        yield Check("uv", not needed, "not found; only memem's own environment needs it, for updates", "Install uv.")
    yield from folders()
    is_sound = backup.is_sound(database.file())
    yield Check("database", is_sound, f"{database.file()}{'' if is_sound else ' is damaged'}", _MEND, vital=True)
    yield _mirror()
    search = semantic.describe()
    detail = "by keyword and by meaning" if search.semantic == "on" else f"by keyword: {search.reason}"
    advice = f"Install the extra `semantic` (the plugin's log is bootstrap.log). {_MEND} Or set MEMEM_SEMANTIC=0."
    yield Check("search", not search.failed, detail, advice)
    yield _miner()
    yield _server()
    problems = [f"{each.path}: {each.message}" for each in status.file_problems()]
    yield Check("files", not problems, "\n".join(problems) or "every note is readable", "Mend each file named.")
    sources = imports.find_importable(claude_dir())[:10]
    offers = [f"{each.kind} can be imported: memem import {shlex.quote(str(each.path))}" for each in sources]
    yield Check("imports", True, "\n".join(offers) or "no other tool's memory was found")


def _mend() -> None:
    """Mend only what is safe: no note is changed, and a vault that may be unmounted is not made anew."""
    if (server := find_server()) and not server.answers(5):
        launch.stop()
    state.path("launch.json").unlink(missing_ok=True)
    state.path("").chmod(0o700)
    database.repair()
    health.mend_state_files()
    retention.remove_temporary_files()
    with suppress(MememError):  # the checks that follow name what is left
        vault_files.create(again=not (Memory.objects.exists() or database.was_replaced()))
        rescan.sync(rebuild=not _index_is_whole())
        Playbook.objects.update(outdated=True)
        playbooks.refresh()
    if index := semantic.start(download=True):
        index.embed_missing()


def folders() -> list[Check]:
    """Check that the state folder and the vault can be written."""
    missing = "Mount it, or set MEMEM_OBSIDIAN_VAULT to where it is. To start afresh, create that folder."
    advice = "Make it writable, or free some space on its disk."
    return [
        _writable("state folder", state.path(""), advice),
        _writable("vault", vault_files.file(vault_files.NOTES), advice if vault_files.is_available() else missing),
    ]


def write_capabilities() -> dict[str, object]:
    """Write `.capabilities`, whose presence tells `bootstrap.sh` that memem is set up."""
    state_folder, vault_folder = folders()
    found: dict[str, object] = {
        "schema_version": 1,
        "updated_at": timezone.now().isoformat(timespec="seconds"),
        "python_version": platform.python_version(),
        "mcp": importlib.util.find_spec("mcp") is not None,
        "claude_cli": bool(claude_cli.find()),
        "uv": bool(_find_uv()),
        "semantic": semantic.is_wanted(),
        "writable_state": state_folder.ok,
        "writable_vault": vault_folder.ok,
    }
    write_atomically(state.path(".capabilities"), json.dumps(found, indent=1).encode())
    return found


def _writable(name: str, folder: Path, fix: str) -> Check:
    try:
        with tempfile.NamedTemporaryFile(prefix=TEMPORARY_PREFIX, dir=folder) as file:
            file.write(b"memem")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return Check(name, False, f"{folder} cannot be written: {error.strerror}", fix, vital=True)
    return Check(name, True, str(folder))


def _find_uv() -> str | None:
    return shutil.which("uv") or shutil.which("uv", path=str(state.path("uv/bin")))


def _index_is_whole() -> bool:
    return keywords.size() == Memory.objects.count()


def _mirror() -> Check:
    try:
        drift = sum(map(len, rescan.differences()))
    except MememError as error:
        return Check("mirror", False, str(error), "Mend the vault first.")
    if not _index_is_whole():
        return Check("mirror", False, "the search index has drifted from the database", _MEND)
    detail = f"files that have drifted from the database: {drift:,}" if drift else "the database matches the vault"
    return Check("mirror", not drift, detail, "Run `memem sync`.")


def _miner() -> Check:
    if unreadable := health.unreadable_files():
        return Check("miner", False, "\n".join(each.detail for each in unreadable), unreadable[0].fix, vital=True)
    miner = health.miner_health()
    by_choice = miner.state in (MinerState.PAUSED, MinerState.CAPPED, MinerState.UNINSTALLED)
    paused_by_repair = bool(control.switches().paused_because)
    return Check("miner", not miner.fix or (by_choice and not paused_by_repair), miner.detail, miner.fix)


def _server() -> Check:
    if server := find_server():
        return Check("server", server.answers(3), f"on port {server.port} (process {server.pid})", _MEND)
    if not is_held("server") and (error := launch.last_error()):
        return Check("server", False, f"it would not start: {error}", f"Mend that. {_MEND}")
    return Check("server", True, "not running; the next session starts it")
