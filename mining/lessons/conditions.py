"""The keys with which the model makes a rule checkable, and which of them code lets stand."""

import re
from dataclasses import replace

from pydantic import BaseModel, model_validator

from memories.notes.note import Note
from mining.lessons import evidence


# The fields of this class are sent to the model, in the schema of each reply that has it.
class RuleKeys(BaseModel):
    paths: list[str] = []
    commands: list[str] = []
    must_run: list[str] = []
    must_have: list[str] = []
    must_not_have: list[str] = []
    must_change: list[str] = []
    on_branches: list[str] = []
    unless: list[str] = []
    at_finish: bool = False

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: object) -> object:
        """Drop nulls, which models write for a list that they have nothing for."""
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value is not None}


def added_to(note: Note, given: RuleKeys) -> Note:
    """Return the note with the conditions that its own words bear out, if some call could then be judged by them."""
    text = "\n".join([note.title, note.content, note.evidence]).casefold()

    def borne_out(items: list[str]) -> list[str]:
        return [each for each in evidence.usable_triggers(items) if _shares_a_word(each, text)]

    # A rule on a trailer need not say "commit": with a condition, its commands only tell where to look.
    commands = note.commands or evidence.specific_commands(given.commands)
    rule = replace(
        note,
        must_run=borne_out(given.must_run),
        must_have=borne_out(given.must_have) if commands else [],
        must_not_have=borne_out(given.must_not_have),
        must_change=borne_out(given.must_change),
    )
    was_given = given.must_run or given.must_have or given.must_not_have or given.must_change
    if was_given and not rule.has_conditions:
        return note  # with its branches or excuses alone, it would forbid every call that it is about
    if was_given:
        rule = replace(rule, commands=commands)
    at_finish = bool(rule.must_run or rule.must_change) and (given.at_finish or not rule.commands)
    if not (rule.commands or rule.paths or at_finish):
        return note
    return replace(
        rule,
        on_branches=evidence.usable_triggers(given.on_branches),
        unless=evidence.usable_triggers(given.unless),
        at_finish=at_finish,
    )


def _shares_a_word(item: str, text: str) -> bool:
    """Return whether a word of the item begins one of the text's: `--draft` does in "open them as drafts"."""
    words = re.findall(r"[a-z0-9]+", item.casefold())
    return any(re.search(rf"(?<![a-z0-9]){word}", text) for word in words) or item.casefold() in text
