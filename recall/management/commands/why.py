from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.utils import timezone

from memories.command import BaseCommand
from memories.system.files import encodable
from recall.moments import why


class Command(BaseCommand):
    help = "Show what a session was given, and for what cause."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("session", nargs="?", default="", help="its id, or the start of it; default: the latest")

    def run(self, **options: Any) -> dict[str, Any]:
        session = why.find_session(encodable(options["session"]))
        return {"session": session, "given": [asdict(each) for each in why.given_to(session)] if session else []}

    def show(self, result: dict[str, Any]) -> None:
        if not result["session"]:
            self.say("No session has reached memem yet.")
        elif not result["given"]:
            self.say(f"Session {result['session']} was given nothing.")
        else:
            self.say(f"Session {result['session']}")
        for given in result["given"]:
            to = f", to subagent {given['subagent'][:8]}" if given["subagent"] else ""
            cause = f": {given['cause']}" if given["cause"] else ""
            self.say("", f"{timezone.localtime(given['time']):%Y-%m-%d %H:%M}  {given['occasion']}{to}{cause}")
            for note in given["notes"]:
                self.say(f"    {note['id'][:8]}  {note['how']:<9}  {note['title'] or '(no longer there)'}")
            if not given["notes"]:
                self.say(f"    {given['text']}")
