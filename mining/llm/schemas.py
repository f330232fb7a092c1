"""A reply's JSON Schema, in the forms that models' servers accept. The gateway validates against the original."""

from typing import Any

from mining.llm.backend import Schema

_PLAIN_KEYWORDS = ("type", "description", "enum", "minimum", "maximum")


def strict(schema: Schema) -> Schema:
    """The subset that both OpenAI's strict mode and llama-server's grammar take.

    Every property is required and no other is allowed. Length limits go, since a long one overflows the grammar.
    """
    return _strict(schema, schema.get("$defs", {}))


def forgiving(schema: Schema) -> Schema:
    """It still shows what a list's items and the optional parts should be, but lets any through.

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


def _strict(part: Schema, definitions: dict[str, Schema]) -> Schema:
    if "$ref" in part:  # in place, since strict mode allows no description beside a reference
        part = definitions[part["$ref"].rpartition("/")[2]] | part
    plain: dict[str, Any] = {key: part[key] for key in _PLAIN_KEYWORDS if key in part}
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
