from argparse import SUPPRESS, ArgumentParser
from typing import Any

from memem_site import access
from memem_site.daemon import server
from memories.command import BaseCommand
from mining import profiles


class Command(BaseCommand):
    help = "Run the server in the foreground."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--port", type=int, help=f"0 picks a free one; default: {server.DEFAULT_PORT} if it is free"
        )
        parser.add_argument("--idle-exit", action="store_true", help=SUPPRESS)  # for a server that a hook starts

    def run(self, **options: Any) -> None:
        if not options["idle_exit"]:  # started by hand, it needs no plugin
            profiles.go_on_without_plugin()
        announce = (lambda port: None) if options["idle_exit"] else self._announce
        server.serve(options["port"], idle_exit=options["idle_exit"], announce=announce)

    def show(self, result: None) -> None:
        pass

    def _announce(self, port: int) -> None:
        self.say("memem is running; Ctrl-C stops it. This link to the admin works once:", access.login_link(port))
