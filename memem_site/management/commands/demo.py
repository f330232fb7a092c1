import textwrap
from argparse import ArgumentParser
from typing import Any

from django.core.management import call_command

from memem_site import demo, demo_story
from memories.command import BaseCommand
from memories.models import Memory
from memories.storage import vault
from mining.conversations import discovery, lifecycle
from mining.jobs import worker
from mining.models import Session
from recall import briefing


class Command(BaseCommand):
    help = "Mine a few sample sessions in a throw-away folder, and serve the admin on them."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=0)
        parser.add_argument("--no-serve", action="store_true", help="stop before the admin")

    def run(self, **options: Any) -> None:
        discovery.scan()
        lifecycle.request(Session.objects.all())
        with worker.in_foreground():
            worker.work()
        by_rules = "\n".join(f"{each.project}: {each.content}" for each in Memory.objects.order_by("project", "key"))
        for heading, text in demo_story.tell(demo_story.mine_yesterday()):
            self._scene(heading, text)
        self._scene("With no model at all, explicit statements are still mined. From three more sessions:", by_rules)
        for project, prompt in demo.PROMPTS:
            given = briefing.brief(prompt, project).text or "(nothing)"
            self._scene(f"A new session in {project} asks “{prompt}” Claude gets:", given)
        if not options["no_serve"]:
            self.say(f"The notes are in {vault.root()}.")
            call_command("serve", port=options["port"])

    def show(self, result: None) -> None:
        self.say("The demo's folder is deleted, and nothing of yours was touched.")

    def _scene(self, heading: str, text: str) -> None:
        self.say(heading, "", textwrap.indent(text, "  "), "\n")
