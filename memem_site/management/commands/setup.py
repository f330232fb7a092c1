from typing import Any

from memem_site import doctor
from memories.command import BaseCommand
from memories.errors import MememError
from memories.models import Memory
from memories.storage import vault


class Command(BaseCommand):
    help = "Create the state folder and the vault, and test that both can be written."

    def run(self, **options: Any) -> dict[str, object]:
        # Under a mirror that has notes, a new, empty vault would read as "everything was deleted".
        vault.create(again=not Memory.objects.exists())
        for check in doctor.folders():
            if not check.ok:
                raise MememError(f"{check.detail}. {check.fix}")
        return doctor.write_capabilities()

    def show(self, result: dict[str, object]) -> None:
        self.say(f"memem is ready. Its notes are in {vault.root()}.")
