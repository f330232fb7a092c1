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
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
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
from memories import queries
from memories.errors import MememError
from memories.exchange import imports, pages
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
from mining.llm import choice, claude_cli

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


@dataclass(frozen=True)
class Capabilities:
    """What `.capabilities` holds. `bootstrap.sh` takes that file's presence to mean that memem is set up."""

    schema_version: int
    updated_at: str
    python_version: str
    mcp: bool
    claude_cli: bool
    uv: bool
    semantic: bool
    writable_state: bool
    writable_vault: bool


def diagnose(*, fix: bool = False) -> Diagnosis:
    """Run every check. With `fix`, first mend what can be mended safely."""
    if settings.CONFIG_ERROR:  # every other check, and every repair, depends on the settings
        check = Check("settings", False, settings.CONFIG_ERROR, "Correct that, and run this again.", vital=True)
        return Diagnosis("FAILING", [check])
    if fix:
        _mend()
    elif cause := store.damage():  # the other checks need to know the projects
        detail = f"{state.path(store.FILE.name)} is damaged ({cause})."
        return Diagnosis("FAILING", [Check("projects", False, detail, "Run `memem doctor --fix`.", vital=True)])
    elif not NoteFile.objects.exists():  # a vault that was never read has not drifted
        catch_up()
    checks = [_python(), _mcp(), *_model(), *_agents(), _uv(), *folders(), _database(), _mirror()]
    checks += [_search(), _miner(), _server(), _problems(), _sources()]
    checks = [replace(each, fix="") if each.ok else each for each in checks]
    write_capabilities()
    failed = [each for each in checks if not each.ok]
    if any(each.vital for each in failed):
        return Diagnosis("FAILING", checks)
    return Diagnosis("DEGRADED" if failed else "HEALTHY", checks)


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
        pages.refresh()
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


def write_capabilities() -> Capabilities:
    state_folder, vault_folder = folders()
    found = Capabilities(
        schema_version=1,
        updated_at=timezone.now().isoformat(timespec="seconds"),
        python_version=platform.python_version(),
        mcp=importlib.util.find_spec("mcp") is not None,
        claude_cli=bool(claude_cli.find()),
        uv=bool(_find_uv()),
        semantic=semantic.is_wanted(),
        writable_state=state_folder.ok,
        writable_vault=vault_folder.ok,
    )
    write_atomically(state.path(".capabilities"), json.dumps(asdict(found), indent=1).encode())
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


def _python() -> Check:
    detail = f"{platform.python_version()}, with SQLite {sqlite3.sqlite_version}"
    recent = sys.version_info >= (3, 11) and sqlite3.sqlite_version_info >= (3, 35)
    return Check("python", recent, detail, "Use Python 3.11 or newer with SQLite 3.35 or newer.", vital=True)


def _mcp() -> Check:
    try:
        importlib.import_module("mcp.server.mcpserver")
    except ImportError as error:
        return Check("mcp", False, f"the MCP tools cannot load: {error}", f"Delete {sys.prefix} and install again.")
    return Check("mcp", True, "the SDK loads")


def _model() -> list[Check]:
    if health.is_logged_out():
        health.check_login()
    return [Check(each.name, each.ok, each.detail, each.fix) for each in choice.examine()]


def _agents() -> list[Check]:
    return [Check(each.name, not each.to_do, each.summary, " ".join(each.to_do)) for each in describe_agents()]


def _uv() -> Check:
    """Check for uv, which only an environment that memem installed itself needs, for its updates."""
    found, needed = _find_uv(), sys.prefix == str(state.path("venv"))
    detail = found or ("not found" if needed else "not found, and this installation does not need it")
    return Check("uv", bool(found) or not needed, detail, "Install uv; or memem fetches a copy at its next update.")


def _find_uv() -> str | None:
    return shutil.which("uv") or shutil.which("uv", path=str(state.path("uv/bin")))


def _database() -> Check:
    sound = backup.is_sound(database.file())
    detail = str(database.file()) + ("" if sound else " is damaged")
    return Check("database", sound, detail, _MEND, vital=True)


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


def _search() -> Check:
    search = semantic.describe()
    if search.semantic == "on":
        return Check("search", True, "by keyword and by meaning")
    fix = f"Install the extra `semantic` (the plugin's log is bootstrap.log). {_MEND} Or set MEMEM_SEMANTIC=0."
    return Check("search", not search.failed, f"by keyword: {search.reason}", fix)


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


def _problems() -> Check:
    found = status.file_problems()
    lines = [f"{each.path}: {each.message}" for each in found[:20]]
    if len(found) > 20:
        lines.append(f"… and {len(found) - 20} more")
    if found:
        return Check("files", False, "\n".join(lines), "Mend each file named.")
    detail = "every note is readable"
    if count := queries.awaiting_review():
        detail += f"; waiting for `memem review`: {count:,}"
    return Check("files", True, detail)


def _sources() -> Check:
    lines = [
        f"{each.kind} can be imported: memem import {shlex.quote(str(each.path))}"
        for each in imports.find_importable(claude_dir())
    ]
    return Check("imports", True, "\n".join(lines[:10]) or "no other tool's memory was found")
