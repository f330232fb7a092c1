"""`mining.claude` as 0.1 had it: functions about this process's own profile."""

import subprocess

from mining import profiles
from mining.llm.claude_cli import ClaudeCli
from mining.llm.claude_cli import _logins as _logins
from mining.llm.claude_cli import find as find
from mining.llm.programs import work_dir as work_dir


def payer() -> str:
    cli = find()
    return ClaudeCli(cli, profiles.own()).payer().value if cli else ""


def run(cli: str, system: str, prompt: str, schema: str | None, timeout: float) -> "subprocess.CompletedProcess[str]":
    return ClaudeCli(cli, profiles.own()).run(system, prompt, schema, timeout)


def is_logged_in() -> bool | None:
    cli = find()
    return ClaudeCli(cli, profiles.own()).is_logged_in() if cli else None
