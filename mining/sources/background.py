"""Moved to `claude_code`, from where it should be imported."""

from typing import NamedTuple

from mining.sources import claude_code


class EndedCommand(NamedTuple):
    task_id: str
    text: str
    failed: bool

    def output(self) -> str:
        return self.text


def ended_commands(prompt: str) -> list[EndedCommand]:
    return [EndedCommand(*each) for each in claude_code.ended_commands(prompt)]
