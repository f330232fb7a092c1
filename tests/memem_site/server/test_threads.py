"""What the server does with nobody waiting."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from memem_site.server.threads import Upkeep
from recall import triggered


def test_the_first_command_finds_the_triggers_already_read(save):
    memory = save("Use pnpm, never npm.", commands=["npm install"])
    upkeep = Upkeep(idle_exit=False, finish_erasures=lambda: None)
    upkeep.synced.set()
    upkeep._keep_house()

    with CaptureQueriesContext(connection) as queries:
        hits = triggered.by_command("npm install sharp")

    assert [hit.note.id for hit in hits] == [memory.id]
    assert not [each for each in queries if "memories_memory" in each["sql"]]
