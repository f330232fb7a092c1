"""Replaying labelled sessions through the hooks, and the metrics of what they were given.

A set is a folder with `corpus.jsonl`, a note a line, and `sessions.jsonl`, a session a line in time order. A turn has
a `prompt`, the notes that it `needed`, those that are `acceptable`, and its `tools`. A command that failed as a note
describes names that note in `repeats`.
"""

import itertools
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from tests.support import recall_sets
from tests.support.home import HOOKS, context_of

METRICS = ["met", "in full", "warned", "explained", "precision", "silent", "wrong", "chars"]


def with_unrelated(corpus, unrelated):
    """Each project also gets every one of these other notes. A third are made rules, to compete for the start list."""
    projects = sorted({row["project"] for row in corpus} - {"general"})
    kinds = itertools.cycle(["preference", "decision", "fix", "convention", "fact", "issue"])
    active = [{"kind": next(kinds)} | row for row in unrelated if row.get("status", "active") == "active"]
    return corpus + [row | {"id": f"{name}-{row['id']}", "project": name} for name in projects for row in active]


@dataclass
class Tally:
    """By metric and then by note, so that one frequent note cannot carry a figure."""

    by_note: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    given: list = field(default_factory=list)  # (event, note, whether it was right), after the start
    silent: list = field(default_factory=list)
    chars: list = field(default_factory=list)

    def metrics(self):
        found = {name: statistics.mean(map(statistics.mean, notes.values())) for name, notes in self.by_note.items()}
        right = [is_right for _, _, is_right in self.given]
        found |= {"precision": statistics.mean(right or [1]), "silent": statistics.mean(self.silent or [1])}
        found = {name: float(value) for name, value in found.items()}
        return found | {"wrong": right.count(False), "chars": round(statistics.median(self.chars))}


def replay(send, folder, corpus, sessions):
    """`send` takes a hook's input and returns its output. Each project is a folder of its name in `folder`.

    A mined note has its own `id`, and names in `states` the labelled notes that it counts as.
    """
    tally = Tally()
    notes = {row["id"][:8]: row for row in corpus if "states" in row}
    notes |= {
        recall_sets.note_id(row["id"])[:8]: row | {"states": [row["id"]]} for row in corpus if "states" not in row
    }
    for session in sessions:
        _Session(send, folder / session["project"], notes, session, tally).run()
    return tally


class _Session:
    def __init__(self, send, folder, notes, session, tally):
        self.send, self.folder, self.notes, self.session, self.tally = send, folder, notes, session, tally
        self.fitting = {id for turn in session["turns"] for id in turn["needed"] + turn["acceptable"]}
        self.named, self.whole, self.judged = set(), set(), set()
        self.chars = 0

    def run(self):
        self.folder.mkdir(exist_ok=True)
        self._fire("SessionStart", source="startup")
        for turn in self.session["turns"]:
            given = self._fire("UserPromptSubmit", prompt=turn["prompt"])
            if not turn["needed"]:
                self.tally.silent.append(all(map(self._fits, given)))
            for call in turn["tools"]:
                self._call(call)
            repeated = {call.get("repeats") for call in turn["tools"]}
            for id in set(turn["needed"]) - repeated:
                self._judge(id, {"met": id in self.named, "in full": id in self.whole})
        self.tally.chars.append(self.chars)

    def _call(self, call):
        given = {"command": call["command"]} if "command" in call else {"file_path": str(self.folder / call["path"])}
        tool = {"tool_name": call["tool"], "tool_input": given}
        # What is answered before a tool reaches the model only with the tool's result.
        warned = call.get("repeats") in self.named
        self._fire("PreToolUse", **tool)
        if call.get("failed"):
            self._fire("PostToolUseFailure", error=call.get("output", ""), **tool)
        else:
            self._fire("PostToolUse", tool_response={"stdout": call.get("output", ""), "stderr": ""}, **tool)
        if id := call.get("repeats"):
            self._judge(id, {"warned": warned, "explained": id in self.whole})

    def _judge(self, id, verdicts):
        """Only the first time in a session."""
        for metric, verdict in verdicts.items():
            if (metric, id) not in self.judged:
                self.judged.add((metric, id))
                self.tally.by_note[metric][id].append(verdict)

    def _fire(self, name, **fields):
        tool = fields.get("tool_name", "")
        if not any(re.fullmatch(entry.get("matcher", ".*"), tool) for entry in HOOKS.get(name, [])):
            return []
        event = {"hook_event_name": name, "session_id": self.session["id"], "cwd": str(self.folder), **fields}
        text = context_of(self.send(event))
        rows = [self.notes[id] for id in set(re.findall(r"\b[0-9a-f]{8}\b", text)) if id in self.notes]
        self.chars += len(text)
        self.named |= {id for row in rows for id in row["states"]}
        self.whole |= {id for row in rows if row["content"] in text for id in row["states"]}
        if name != "SessionStart":
            self.tally.given += [(f"{name} {tool}".strip(), row["id"], self._fits(row)) for row in rows]
        return rows

    def _fits(self, row):
        return not self.fitting.isdisjoint(row["states"])
