import textwrap
from argparse import ArgumentParser
from typing import Any

from memories.command import BaseCommand, catch_up, positive
from memories.search import semantic
from recall import api


class Command(BaseCommand):
    help = "Search the memories."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query")
        parser.add_argument("--project", help="this project and general; default: every project")
        parser.add_argument("--limit", type=positive, default=10)
        parser.add_argument("--explain", action="store_true", help="show each signal, and what a hook would do")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        semantic.start(embed=200)
        fields = {key: options[key] for key in ("query", "project", "limit", "explain")}
        return api.recall(api.RecallIn.model_construct(**fields))

    def show(self, result: dict[str, Any]) -> None:
        if result["results"] and not any(each["fits"] for each in result["results"]):
            self.say("No memory fits that. These come nearest:\n")
        for each in result["results"]:
            day = each["updated"] if each["dated"] else "undated"
            self.say("{id:.8}  {score:.2f}  {title}  ({project}, {day})".format(**each, day=day))
            self.say(textwrap.indent(f"{each['content']} {each['warning']}".rstrip(), "    "))
            if explanation := each.get("explain"):
                self._explain(explanation)
            self.say("")
        if not result["results"]:
            self.say("No memory matches.")
        if result["search"] == "keyword":
            self.say(f"Search is by keyword: {semantic.describe().reason}.")

    def _explain(self, explanation: dict[str, Any]) -> None:
        for label, key in (("score", "parts"), ("gate", "signals")):
            self.say(f"    {label}: " + " · ".join(f"{name} {value:.2f}" for name, value in explanation[key].items()))
        verdict = "injected" if explanation["injected"] else f"not injected: {explanation['objection']}"
        self.say(f"    confidence {explanation['confidence']:.2f}, {verdict}")
