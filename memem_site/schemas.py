"""The replies of the server's own routes."""

from typing import Literal

from ninja import Schema


class Problem(Schema):
    path: str
    message: str


class MemoryCounts(Schema):
    active: int
    deprecated: int
    held: int


class Search(Schema):
    semantic: Literal["on", "off", "loading"]
    pending: int
    reason: str
    failed: bool


class Miner(Schema):
    state: str
    detail: str
    fix: str


class Agent(Schema):
    agent: str
    name: str
    connected: bool
    sessions: int
    on_path: bool
    homes: list[str]
    to_do: list[str]
    summary: str


class Calls(Schema):
    today: int
    cap: int


class Process(Schema):
    port: int
    pid: int


class StatusOut(Schema):
    version: str
    vault: str
    memories: MemoryCounts
    projects: dict[str, int]
    review: int
    search: Search
    miner: Miner
    agents: list[Agent]
    assembly: str
    sessions: dict[str, int]
    calls: Calls
    database_bytes: int
    server: Process | None
    problems: list[Problem]


class PingOut(Schema):
    version: str
