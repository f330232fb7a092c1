import sys
from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.utils import timezone

from memories import queries, review
from memories.command import BaseCommand, catch_up
from memories.curation import drafts, questions, tidying
from memories.curation.actions import Outcome
from memories.curation.questions import Question, Side
from memories.errors import MememError, NotFoundError
from memories.management.terminal import byline, outcome_lines
from memories.storage import screening
from mining.lessons.reconcile import merged_text

_EDIT, _SKIP, _QUIT = "e", "s", "q"


class Command(BaseCommand):
    help = "Settle held memories, conflicts and proposals."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", nargs="?", metavar="ID", help="only what waits about this memory")
        parser.add_argument("--choose", metavar="CHOICE", help="answer without being asked; --json lists the choices")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        tidying.run()
        waiting = questions.waiting()
        if options["id"]:
            memory = queries.get_memory(options["id"])
            waiting = (question for question in waiting if memory in question.memories)
        if options["choose"]:
            if not (options["id"] and (question := next(waiting, None))):
                raise NotFoundError("--choose needs the id of a memory that awaits review.")
            return asdict(self._settle(question, options["choose"]))
        if self.quiet:
            return {"waiting": [_as_json(question) for question in waiting]}
        for question in waiting:
            if not self._put(question):
                break
        return {}

    def show(self, result: dict[str, Any]) -> None:
        left = sum(1 for _ in questions.waiting())
        self.say(f"Still waiting: {left:,}." if left else "Nothing awaits review.")

    def _put(self, question: Question) -> bool:
        """Ask until there is an answer. Returns whether to go on to the next question."""
        self._present(question)
        choices = {word: each.choice for each in question.answers for word in (each.key, each.choice)}
        while (word := self._read(question)) not in (_SKIP, _QUIT):
            try:
                if word in choices:
                    self._settle(question, choices[word])
                    return True
                if word == _EDIT and question.subject:
                    drafts.edit(question.subject)
            except MememError as error:
                self.say(str(error))
            if word in (*choices, _EDIT):
                again = questions.afresh(question)
                return self._put(again) if again else True
        return word == _SKIP

    def _present(self, question: Question) -> None:
        self.say("", "─" * 40, question.reason)
        for side in question.sides:
            self.say("", *_lines(side))
        self.say("")

    def _read(self, question: Question) -> str:
        keys = [f"[{each.key}] {each.label}" for each in question.answers]
        self.say("  ".join(keys), "[e] Edit  [s] Skip  [q] Quit")
        self.stdout.write("> ", ending="")
        self.stdout.flush()
        line = sys.stdin.readline()
        if not line.endswith("\n") or not sys.stdin.isatty():
            self.say("")
        word = line.strip().lower() if line else _QUIT
        return {"edit": _EDIT, "skip": _SKIP, "quit": _QUIT}.get(word, word)

    def _settle(self, question: Question, choice: str) -> Outcome:
        outcome = questions.settle(question, choice, combine=merged_text)
        if not self.quiet:
            self.say(*outcome_lines(outcome))
        return outcome


def _lines(side: Side) -> list[str]:
    memory = side.memory
    day = f" · {timezone.localdate(review.stated_at(memory))}" if memory.dated else ""
    text = screening.as_scanned(memory.as_note()) or f"{memory.title}\n{memory.content}"
    if memory.content.startswith(memory.title):
        text = text.removeprefix(f"{memory.title}\n")
    quote = [f"“{memory.evidence}”"] if memory.evidence else []
    heading = " · ".join(filter(None, [side.label, byline(queries.described(memory))]))
    return [heading + day, *(f"  {line}" for line in [*text.splitlines(), *quote])]


def _as_json(question: Question) -> dict[str, Any]:
    return {
        "kind": question.kind,
        "reason": question.reason,
        "memories": [queries.described(side.memory) | {"label": side.label} for side in question.sides],
        "choices": {answer.choice: answer.label for answer in question.answers},
    }
