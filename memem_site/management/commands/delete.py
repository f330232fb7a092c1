from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.template.defaultfilters import pluralize

from memem_site.erasing import erase
from memories.command import catch_up
from memories.curation import actions, erasing
from memories.errors import MememError
from memories.management.terminal import ActionCommand
from memories.models import Memory


class Command(ActionCommand):
    help = "Move memories to the vault's trash, or erase their text for good."

    def arguments(self, parser: ArgumentParser) -> None:
        super().arguments(parser)
        parser.add_argument("--erase", action="store_true", help="remove the text from every file of memem's; no undo")
        parser.add_argument("--yes", action="store_true", help="do not ask before erasing")

    def act(self, memories: list[Memory], options: dict[str, Any]) -> actions.Outcome:
        return actions.delete(memories)

    def run(self, **options: Any) -> dict[str, Any]:
        if not options["erase"]:
            return super().run(**options)
        catch_up()
        titles = dict(map(erasing.find, options["ids"]))
        named = ", ".join(f"“{title}”" for title in titles.values())
        if not (options["yes"] or self.confirm(f"Erase {named}, with all history? This has no undo.")):
            raise MememError("Nothing was erased.")
        erased = erase(list(titles))
        turns = f", and blotted the text out of {erased.turns:,} stored turn{pluralize(erased.turns)}"
        message = f"Erased {actions.counted(erased.ids)}{turns if erased.turns else ''}."
        warnings = [f"Memory {id[:8]} also holds some of the text; edit or erase it too." for id in erased.still_in]
        warnings.append("Copies outside memem stay: the agent's own transcripts, git history and your backups.")
        return asdict(actions.Outcome(message, changed=erased.ids, warnings=warnings))
