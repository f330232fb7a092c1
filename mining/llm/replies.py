"""Getting all that is usable out of a reply, since it has been paid for."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mining.llm.failures import ModelError

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=BaseModel)

_OPENING = re.compile(r'\{(?=\s*")')


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects among whatever else was printed: prose, a code fence, a wrapper's notices."""
    decoder = json.JSONDecoder()
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            found, position = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError:
            position = opening.end()
        except RecursionError:
            return
        else:
            yield found


def read(text: str, reply: type[Reply]) -> Reply:
    """An item of a list that is off the schema is dropped, as long as a good one is left."""
    fitting = [each for each in objects_in(text) if each.keys() & reply.model_fields.keys()]
    if not fitting:
        raise ModelError("The model's reply is off the schema: it holds no JSON object of the kind asked for")
    found = fitting[-1]  # a model that thinks aloud may draft one first
    try:
        return reply.model_validate(found)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))} {first['msg']}"
        kept = _without_bad_items(found, error)
    if kept is None:
        raise ModelError(f"The model's reply is off the schema: {fault}")
    logger.warning("Part of the model's reply is dropped: %s", fault)
    return reply.model_validate(kept)


def _without_bad_items(found: dict[str, Any], error: ValidationError) -> dict[str, Any] | None:
    """None if a fault lies outside the lists' items, or in every item of a list."""
    bad: dict[str, set[int]] = {}
    for each in error.errors():
        match each["loc"]:
            case (str(key), int(index), *_) if isinstance(found.get(key), list):
                bad.setdefault(key, set()).add(index)
            case _:
                return None
    kept = {key: [item for index, item in enumerate(found[key]) if index not in bad[key]] for key in bad}
    return found | kept if all(kept.values()) else None
