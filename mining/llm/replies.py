"""A model's reply: its JSON Schema in the forms that servers accept, and reading all of it that is usable."""

import json
import logging
import re
from collections.abc import Iterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import JsonSchemaValue

from memories.system.state import first_error
from mining.llm.backend import ModelError

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=BaseModel)

_OPENING = re.compile(r'\{(?=\s*")')
_PLAIN_KEYWORDS = ("type", "description", "enum", "minimum", "maximum")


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


def strict_schema(schema: JsonSchemaValue, definitions: JsonSchemaValue | None = None) -> JsonSchemaValue:
    """Reduce a schema to the subset that both OpenAI's strict mode and llama-server's grammar take.

    Every property is required and no other is allowed. Length limits go, since a long one overflows the grammar.
    """
    definitions = definitions or schema.get("$defs", {})
    if "$ref" in schema:  # in place, since strict mode allows no description beside a reference
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    plain: JsonSchemaValue = {key: schema[key] for key in _PLAIN_KEYWORDS if key in schema}
    if "const" in schema:
        plain["enum"] = [schema["const"]]
    if "anyOf" in schema:
        plain["anyOf"] = [strict_schema(each, definitions) for each in schema["anyOf"]]
    if "items" in schema:
        plain["items"] = strict_schema(schema["items"], definitions)
    if "properties" in schema:
        plain["properties"] = {name: strict_schema(each, definitions) for name, each in schema["properties"].items()}
        plain["required"] = list(schema["properties"])
        plain["additionalProperties"] = False
    return plain


def objects_in(text: str) -> Iterator[dict[str, object]]:
    """Yield the JSON objects among whatever else was printed: prose, a code fence, a wrapper's notices."""
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            found, position = json.JSONDecoder().raw_decode(text, opening.start())
            yield found
        except json.JSONDecodeError:
            position = opening.end()
        except RecursionError:
            return


def last_object(text: str, *keys: str) -> dict[str, object]:
    """Return the last JSON object in a text that has one of these keys, or an empty one."""
    last: dict[str, object] = {}
    for found in objects_in(text):
        if found.keys() & keys:
            last = found
    return last


def read_reply(text: str, reply: type[Reply]) -> Reply:
    """Validate a reply. It is paid for, so a list's bad items are dropped as long as a good one is left."""
    found = last_object(text, *reply.model_fields)  # a model that thinks aloud may draft one first
    if not found:
        raise ModelError("The model's reply is off the schema: it holds no JSON object of the kind asked for")
    try:
        return reply.model_validate(found)
    except ValidationError as error:
        fault = first_error(error)
        bad_places = {each["loc"][:2] for each in error.errors()}
    kept = dict(found)
    for place in bad_places:
        match place:
            case (str(key), int()) if isinstance(items := found.get(key), list):
                kept[key] = [item for index, item in enumerate(items) if (key, index) not in bad_places]
                if kept[key]:
                    continue
        raise ModelError(f"The model's reply is off the schema: {fault}")
    logger.warning("Part of the model's reply is dropped: %s", fault)
    return reply.model_validate(kept)
