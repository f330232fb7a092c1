"""`mining.gateway` as 0.1 had it: a call names at most one project, and no obstacle is an empty string."""

from typing import Any

from mining.llm import gateway
from mining.llm.gateway import Obstacle, Origin, Reply
from mining.llm.gateway import cleaned as cleaned
from mining.llm.gateway import prompt_for as prompt_for
from mining.models import Purpose

NO_CLI, CAPPED = Obstacle.NO_MODEL.value, Obstacle.CAPPED.value


def obstacle(purpose: str) -> str:
    return str(gateway.obstacle(purpose) or "")


def ask(purpose: Purpose, data: dict[str, Any], reply: type[Reply], *, project: str = "") -> Reply:
    return gateway.ask(purpose, data, reply, origin=Origin([project]))


def ask_for_text(purpose: Purpose, data: dict[str, Any], *, project: str, timeout: float) -> str:
    return gateway.ask_for_text(purpose, data, origin=Origin([project]), timeout=timeout)
