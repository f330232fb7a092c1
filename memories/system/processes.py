"""Child processes that cannot outlive us, even after kill -9."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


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
    """Like subprocess.run, but tethered and always in UTF-8."""
    pipe = subprocess.PIPE
    with tethered(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd) as child:
        out, err = child.communicate(stdin.encode(errors="replace"), timeout)
    return subprocess.CompletedProcess(
        command, child.returncode, out.decode(errors="replace"), err.decode(errors="replace")
    )


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:200]
