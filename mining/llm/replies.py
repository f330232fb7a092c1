"""A model's reply: its JSON Schema in the forms that servers accept, and reading all of it that is usable."""

import json
import logging
import re
from collections.abc import Iterator, Set
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import JsonSchemaValue

from mining.llm.backend import ModelError

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=BaseModel)

_OPENING = re.compile(r'\{(?=\s*")')
_PLAIN_KEYWORDS = ("type", "description", "enum", "minimum", "maximum")


def strict_schema(schema: JsonSchemaValue) -> JsonSchemaValue:
    """Reduce a schema to the subset that both OpenAI's strict mode and llama-server's grammar take.

    Every property is required and no other is allowed. Length limits go, since a long one overflows the grammar.
    """
    return _strict(schema, schema.get("$defs", {}))


def forgiving_schema(schema: JsonSchemaValue) -> JsonSchemaValue:
    """Loosen a schema, so that it shows what a list's items and the optional parts should be but lets any through.

    Claude Code discards a whole reply for one bad item, and pays for another.
    """
    other = {"description": "Anything of another form is discarded."}
    properties = dict(schema["properties"])
    for name, part in schema["properties"].items():
        if "items" in part:
            properties[name] = part | {"items": {"anyOf": [part["items"], other]}}
        elif "anyOf" in part:
            properties[name] = part | {"anyOf": [*part["anyOf"], other]}
    return schema | {"properties": properties}


def _strict(part: JsonSchemaValue, definitions: dict[str, JsonSchemaValue]) -> JsonSchemaValue:
    if "$ref" in part:  # in place, since strict mode allows no description beside a reference
        part = definitions[part["$ref"].rpartition("/")[2]] | part
    plain: JsonSchemaValue = {key: part[key] for key in _PLAIN_KEYWORDS if key in part}
    if "const" in part:
        plain["enum"] = [part["const"]]
    if "anyOf" in part:
        plain["anyOf"] = [_strict(each, definitions) for each in part["anyOf"]]
    if "items" in part:
        plain["items"] = _strict(part["items"], definitions)
    if "properties" in part:
        plain["properties"] = {name: _strict(each, definitions) for name, each in part["properties"].items()}
        plain["required"] = list(part["properties"])
        plain["additionalProperties"] = False
    return plain


def objects_in(text: str) -> Iterator[dict[str, object]]:
    """Yield the JSON objects among whatever else was printed: prose, a code fence, a wrapper's notices."""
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


def last_object(text: str, *, with_any_of: Set[str]) -> dict[str, object]:
    """Return the last JSON object in a text that has one of these keys, or an empty one."""
    last: dict[str, object] = {}
    for found in objects_in(text):
        if found.keys() & with_any_of:
            last = found
    return last


def read(text: str, reply: type[Reply]) -> Reply:
    """Validate a reply. It is paid for, so a list's bad items are dropped as long as a good one is left."""
    found = last_object(text, with_any_of=reply.model_fields.keys())  # a model that thinks aloud may draft one first
    if not found:
        raise ModelError("The model's reply is off the schema: it holds no JSON object of the kind asked for")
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


def _without_bad_items(found: dict[str, object], error: ValidationError) -> dict[str, object] | None:
    """Drop the items that failed. Returns None if a fault lies outside the lists' items, or in all of a list's."""
    kept = dict(found)
    bad = {each["loc"][:2] for each in error.errors()}
    for place in bad:
        match place:
            case (str(key), int()) if isinstance(items := found.get(key), list):
                kept[key] = [item for index, item in enumerate(items) if (key, index) not in bad]
                if not kept[key]:
                    return None
            case _:
                return None
    return kept
