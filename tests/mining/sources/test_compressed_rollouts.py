import pyzstd

from hooks.agents import connecting
from mining import worker
from mining.models import Message, Session
from mining.sources.codex import Codex
from tests.mining.sources.test_codex import PLAIN


def test_a_compressed_rollout_is_read_like_a_plain_one(home):
    (folder := home.path / ".codex" / "sessions").mkdir(parents=True)
    (folder / f"{PLAIN.name}.zst").write_bytes(pyzstd.compress(PLAIN.read_bytes()))
    connecting.connect("codex")

    worker.read_what_is_new()

    assert [each.text for each in Message.objects.order_by("pk")] == [t.text.strip() for t in Codex().reader(PLAIN)]
    assert Session.objects.get().read_to == PLAIN.stat().st_size


def test_a_damaged_one_is_reported(home):
    (folder := home.path / ".codex" / "sessions").mkdir(parents=True)
    (folder / f"{PLAIN.name}.zst").write_bytes(b"not compressed")
    connecting.connect("codex")

    worker.read_what_is_new()

    assert "compression is damaged" in Session.objects.get().problem
