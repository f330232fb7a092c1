"""memem's private environment, installed by uv from the locks in requirements/. Standard library only."""

import configparser
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hooks.client.connection import state_file
from memories.errors import MememError
from memories.system.files import append_line, decode, write_atomically
from mining.environment import memem_command

ROOT = Path(__file__).resolve().parents[2]
_RETRY_SECONDS = 86_400  # for an extra that would not install
_STEP_SECONDS = 1800


def state_dir() -> Path:
    folder = Path(state_file(""))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def venv() -> Path:
    return Path(os.environ.get("MEMEM_VENV") or state_file("venv")).expanduser().absolute()


def python() -> Path:
    return venv() / "bin" / "python"


def is_ready(name: str = "core") -> bool:
    """Whether that lock is installed. environment.sh asks the same question, faster."""
    if os.environ.get("MEMEM_SKIP_SYNC") == "1":
        return True
    stamp = venv() / f".installed-{name}"
    return python().exists() and stamp.exists() and stamp.read_bytes() == _lock(name).read_bytes()


def install(name: str) -> None:
    """Install the lock with this name, making the environment first if there is none."""
    if os.environ.get("MEMEM_SKIP_SYNC") == "1":
        return
    with _installing():
        if not is_ready(name):
            uv = _uv()
            if not python().exists():
                for stamp in venv().glob(".installed-*"):
                    stamp.unlink()
                _run(uv, "venv", "--no-project", "--allow-existing", "--python", _base_python(), venv())
            marker = venv() / ".installing"  # a running server must not import half a package
            marker.touch()
            try:
                _run(
                    uv,
                    "pip",
                    "install",
                    "--compile-bytecode",
                    "--require-hashes",
                    "-p",
                    python(),
                    "-r",
                    _lock(name),
                )
            finally:
                marker.unlink()
            shutil.copyfile(_lock(name), venv() / f".installed-{name}")
        _link()


def add_semantic() -> None:
    """Install the embedding packages. Search works without them, so a failure only waits for the next day."""
    skipped = venv() / ".skipped-semantic"
    resting = skipped.exists() and 0 <= time.time() - skipped.stat().st_mtime < _RETRY_SECONDS
    if not resting and not is_ready("semantic") and wants_semantic():
        try:
            install("semantic")
            skipped.unlink(missing_ok=True)
        except MememError as error:
            print(f"memem: search will be by keyword, because {error}", file=sys.stderr)
            skipped.touch()


def wants_semantic() -> bool:
    """Return the setting `semantic`, read without pydantic, which may not be installed yet."""
    value = os.environ.get("MEMEM_SEMANTIC")
    if not value:
        try:
            written = tomllib.loads(decode(Path(state_file("config.toml")).read_bytes()))
        except FileNotFoundError:
            return True
        except (OSError, ValueError):  # it may say no, and the download can wait until it is mended
            return False
        value = {key.lower().removeprefix("memem_"): value for key, value in written.items()}.get("semantic")
    return str(value).lower() not in ("0", "f", "false", "n", "no", "off")


def main() -> None:
    """Install the locks that bootstrap.sh names."""
    try:
        _log(f"Bootstrapping from {ROOT} with Python {sys.version.split()[0]}")
        if not all(map(is_ready, sys.argv[2:])):
            print(f"memem: installing into {venv()}; the log is {state_file('bootstrap.log')}", file=sys.stderr)
        for name in sys.argv[2:]:
            install(name)
        add_semantic()
        if not python().exists():
            raise MememError(f"MEMEM_SKIP_SYNC is 1, but {python()} does not exist")
    except (MememError, OSError) as error:
        sys.exit(f"memem: {error}")


@contextmanager
def _installing() -> Iterator[None]:
    state_dir()
    venv().mkdir(parents=True, exist_ok=True)
    with (venv() / ".install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _lock(name: str) -> Path:
    return ROOT / "requirements" / f"{name}.txt"


def _base_python() -> Path:
    return Path(sys.executable).resolve()  # not a link inside some project's environment, which may go away


def _uv() -> Path:
    """Return the user's uv, or else install a private one."""
    private = state_dir() / "uv" / "bin" / "uv"
    if found := shutil.which("uv") or shutil.which("uv", path=Path.home() / ".local" / "bin"):
        return Path(found)
    if not private.exists():
        wanted = ["install", "--disable-pip-version-check", "--require-hashes", "-r", str(_lock("uv"))]
        try:
            _run(_base_python(), "-I", "-m", "venv", "--clear", private.parent.parent)
        except MememError:  # Debian's Python lacks ensurepip until python3-venv is installed
            _run(_base_python(), "-I", "-m", "pip", *wanted, "--upgrade", "--target", private.parent.parent)
        else:
            _run(private.with_name("python"), "-I", "-m", "pip", *wanted)
    return private


def _link() -> None:
    """Point the environment's `memem` command at this copy of the code, which a plugin update moves."""
    stamp = venv() / ".installed-from"
    if stamp.exists() and stamp.read_bytes() == os.fsencode(f"{ROOT}\n"):
        return
    script = venv() / "bin" / "memem"
    write_atomically(script, os.fsencode(f'#!/bin/sh\nexec {shlex.join(memem_command(str(python())))} "$@"\n'))
    script.chmod(0o755)
    for packages in venv().glob("lib/python*/site-packages"):
        shutil.copytree(ROOT / "memem_site" / "compat", packages / "memem", dirs_exist_ok=True)
        # In ASCII, because Python reads this file in the locale's encoding.
        write_atomically(packages / "memem.pth", f"import sys; sys.path.append({str(ROOT)!a})\n".encode())
    stamp.write_bytes(os.fsencode(f"{ROOT}\n"))


def _run(*command: str | Path) -> None:
    words = list(map(str, command))
    _log(f"$ {shlex.join(words)}")
    try:
        with Path(state_file("bootstrap.log")).open("ab") as log:
            subprocess.run(
                words,
                input=b"",
                stdout=log,
                stderr=log,
                cwd=state_dir(),
                env=_environment(),
                timeout=_STEP_SECONDS,
                check=True,
            )
    except (subprocess.SubprocessError, OSError):
        raise MememError(f"the installation failed; see {state_file('bootstrap.log')}") from None


def _environment() -> dict[str, str]:
    """Return the environment for uv, with pip's mirror, since uv does not read pip's settings."""
    # A company's proxy signs with a certificate that only the system knows. Older uv reads the second name.
    environment = {"UV_SYSTEM_CERTS": "1", "UV_NATIVE_TLS": "1", **os.environ}
    if not any(name in environment for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")) and (mirror := _pip_mirror()):
        environment["UV_DEFAULT_INDEX"] = mirror
    return environment


def _pip_mirror() -> str:
    files = [
        "/etc/pip.conf",
        "~/.pip/pip.conf",
        "~/Library/Application Support/pip/pip.conf",
        "~/.config/pip/pip.conf",
    ]
    config = configparser.RawConfigParser()
    with suppress(configparser.Error, ValueError):
        config.read([Path(file).expanduser() for file in files], encoding="utf-8")
    return os.environ.get("PIP_INDEX_URL") or config.get("global", "index-url", fallback="")


def _log(line: str) -> None:
    append_line(state_dir() / "bootstrap.log", f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}", rotate_at=1_000_000)
