"""Child processes that cannot outlive us, even after kill -9."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


@contextmanager
def tethered(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command in a process group that dies, grandchildren included, when the block or we end.

    The group's leader waits on a pipe from us. However we end, the system closes that pipe.
    """
    guard = ["/bin/sh", "-c", "read line; kill -9 0"]
    quiet = subprocess.DEVNULL
    with (
        subprocess.Popen(guard, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0) as leader,
        subprocess.Popen(command, process_group=leader.pid, **options) as child,
    ):
        try:
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(leader.pid, signal.SIGKILL)


def run(
    command: Sequence[str],
    *,
    timeout: float,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> "subprocess.CompletedProcess[str]":
    """Like subprocess.run, but tethered and always in UTF-8.

    The streams are nameless files. A pipe would stay open, and keep us waiting, as long as any grandchild holds it.
    """
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        try:
            with tethered(command, stdin=given, stdout=out, stderr=err, env=env, cwd=cwd) as child:
                child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise subprocess.TimeoutExpired(command, timeout, _text_of(out), _text_of(err)) from None
        return subprocess.CompletedProcess(command, child.returncode, _text_of(out), _text_of(err))


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def ancestors(pid: str) -> list[tuple[str, str]]:
    """Return the terminal and the command line of a process and of each one above it, or nothing if it is gone."""
    listing = subprocess.getoutput("ps -Aww -o pid=,ppid=,tty=,args=", errors="replace")
    processes = {fields[0]: fields[1:] for fields in map(str.split, listing.splitlines()) if fields}
    found = []
    while pid in processes:
        pid, terminal, *words = processes.pop(pid)
        found.append((terminal, " ".join(words)))
    return found


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:200]
