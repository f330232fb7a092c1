from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from memem_site import doctor
from memories.command import BaseCommand, catch_up
from memories.models import NoteFile


class Command(BaseCommand):
    help = "Check the installation, and name a fix for each finding."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--fix", action="store_true", help="first mend what can be mended safely")

    def run(self, **options: Any) -> dict[str, Any]:
        if options["fix"]:
            doctor.mend()
        elif not NoteFile.objects.exists():  # a vault that was never read has not drifted
            catch_up()
        checks = doctor.examine()
        doctor.write_capabilities()
        return {"verdict": doctor.verdict(checks), "checks": [asdict(each) for each in checks]}

    def show(self, result: dict[str, Any]) -> None:
        for check in result["checks"]:
            lines = check["detail"].splitlines()
            if not check["ok"]:
                lines.append(f"Fix: {check['fix']}")
            self.say(f"{'ok' if check['ok'] else '!!'}  {check['name']:13} " + ("\n" + " " * 18).join(lines))
        self.say("", result["verdict"])

    def exit_code(self, result: dict[str, Any]) -> int:
        return int(result["verdict"] == "FAILING")
