import os
import sys
import webbrowser
from argparse import ArgumentParser
from typing import Any

from hooks import launch
from memem_site import access
from memories.command import BaseCommand


class Command(BaseCommand):
    help = "Open the admin by a one-time link, starting the server if need be."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--print", action="store_true", help="only print the link")

    def run(self, **options: Any) -> dict[str, str]:
        port = launch.require_server().port
        # Without a screen, `webbrowser` would take over the terminal with a text browser.
        has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
        if has_screen and not options["print"]:
            webbrowser.open(access.login_link(port))
        return {"url": access.login_link(port)}

    def show(self, result: dict[str, str]) -> None:
        self.say(result["url"])
