"""Recording what a session's environment keeps out of memem. It needs no server, nor an installed memem."""

import posix

from hooks.client.connection import state_file, variable

_PRIME = 10**30 + 57


def keep_exclusions() -> None:
    """Leave MEMEM_EXCLUDE where memem reads the excluded folders."""
    text = variable("MEMEM_EXCLUDE")
    if "$" in text:  # only this process has the session's variables
        from posixpath import expandvars

        text = expandvars(text)
    data = text.encode(errors="surrogateescape")
    name = f"{int.from_bytes(data) % _PRIME:x}"  # `hashlib` would take longer to load than the hook takes to run
    if data and not posix.access(state_file(f"exclude/{name}"), posix.F_OK):
        _write("exclude", name, data)


def mark_session_off(event: dict[str, str | None]) -> None:
    """Leave a mark that stops the session of this hook input from ever being read."""
    if name := (event.get("session_id") or "").rpartition("/")[2]:
        _write("off", name, (event.get("transcript_path") or "").encode(errors="replace"))


def _write(folder_name: str, name: str, data: bytes) -> None:
    from pathlib import Path

    folder = Path(state_file(folder_name))
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    partial = folder / f".{posix.getpid()}"
    partial.touch(mode=0o600)
    partial.write_bytes(data)
    partial.replace(folder / name)
