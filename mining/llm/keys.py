"""The keys that hooks have brought. They are held in memory only, and a route names each by its digest."""

import json
import os
from collections.abc import Iterable, Mapping

from mining.llm.route import CLAUDE, Route, digest, stated_for

_HANDED_OVER = "MEMEM_HELD_KEYS"

_held: dict[str, str] = {}  # by digest


def hold(route: Route, environment: Mapping[str, str]) -> None:
    for name, key_digest in route.key_digests:
        _held[key_digest] = environment[name]


def receive(values: Iterable[str]) -> None:
    """Hold the keys that a command hands over. Only a route that names one by its digest can use it."""
    _held.update({digest(value): value for value in values})


def of_route(route: Route) -> dict[str, str] | None:
    """Return the route's keys by variable, or None if one is not at hand."""
    stated = stated_for(route.profile, route.folder) if route.program == CLAUDE else {}
    # A key that the user has renewed in the settings of this very endpoint takes the place of the old one.
    may_be_renewed = Route.of_claude(route.profile, stated).endpoint == route.endpoint
    found = {}
    for name, wanted in route.key_digests:
        candidates = [_held.get(wanted, ""), os.environ.get(name, ""), stated.get(name, "")]
        key = next((each for each in candidates if digest(each) == wanted), stated.get(name) if may_be_renewed else "")
        if not key:
            return None
        found[name] = key
    return found


def for_worker() -> dict[str, str]:
    """Return what a worker's environment needs for `take_over`."""
    return {_HANDED_OVER: json.dumps(_held.copy())}


def take_over() -> None:
    """Take the server's keys out of this worker's environment, so that no program that it runs inherits them."""
    _held.update(json.loads(os.environ.pop(_HANDED_OVER, "{}")))
