"""A conversation in a chat export."""

from dataclasses import dataclass

from mining.sources.turns import Turn


@dataclass(frozen=True)
class Chat:
    id: str
    title: str
    turns: list[Turn]
    text: str  # as much of it as mining would send
