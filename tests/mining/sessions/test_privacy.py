"""What a session must not leave behind: repeats of private passages, credentials, personal data and old titles."""

import zipfile

import pytest

from memem_site.operations import exporting
from memories.safety.echoes import Echoes
from memories.safety.redaction import MASK
from memories.system import deferred
from mining import worker
from mining.models import Message, Session
from mining.sessions import messages
from tests.support.hooks import Hooks
from tests.support.transcripts import Script

PROMPT = "Draft the memo. <private>We are buying Bluebird Logistics next spring. Door code: zebrafinch</private>"


def everything_stored(home):
    worker.read_what_is_new()
    archive = zipfile.ZipFile(exporting.export(home.path / "out.zip", with_dialogue=True).path)
    return "".join(archive.read(name).decode() for name in archive.namelist())


@pytest.mark.parametrize(
    ("passage", "said", "left"),
    [
        ("my salary is low", "So: My salary\nis low.", f"So: {MASK}."),
        ("use kq0Pw7 on db.acme.internal", "ssh db.acme.internal, then type kq0Pw7", f"ssh {MASK}, then type {MASK}"),
        ("we let go of the whole Leeds team in May", "As for the whole Leeds team in May", f"As for {MASK}"),
        ("下个月收购青鸟物流", "好的，收购青鸟物流。", f"好的，{MASK}。"),
        ("the test is a sham", "The test is green.", "The test is green."),
    ],
)
def test_what_is_repeated_of_a_passage_is_masked(passage, said, left):
    assert Echoes([f"<private>{passage}</private>"]).hide(said) == left


def test_a_repeated_passage_is_gone_from_the_whole_session_whenever_it_is_read(home):
    script = Script(home)
    script.exchange("What is the code?", "It is zebrafinch.")
    assert "zebrafinch" in everything_stored(home)
    script.exchange(PROMPT, "Since we are buying Bluebird Logistics next spring, here is the memo.")
    worker.read_what_is_new()
    script.bash("./open-door zebrafinch", "error: zebrafinch was refused", status=1)
    script.write(type="ai-title", aiTitle="Memo: buying Bluebird Logistics next spring")
    script.add("assistant", "The door stays shut.")

    stored = everything_stored(home)

    assert "zebrafinch" not in stored and "Bluebird" not in stored
    assert "here is the memo" in stored and "./open-door" in stored and "was refused" in stored
    assert home.files_holding("zebrafinch") == []


def test_why_does_not_show_a_passage_that_a_command_repeated(home, save):
    save("The door needs a ticket.", commands=["open-door"])
    script = Script(home)
    script.exchange(PROMPT)

    Hooks(home, session_id=script.id, transcript_path=str(script.file)).before("open-door zebrafinch")
    deferred.run()

    assert f"open-door {MASK}" in [each["cause"] for each in home.json("why")["given"]]


def test_failures_cures_and_replies_keep_no_credential_or_personal_data(home):
    script = Script(home)
    script.exchange("Load the customers.")
    script.bash("mongosh load.js -p hunter22", "Error: hunter22 cannot add ann@example.com twice", status=1)
    script.bash("echo swordfish | sudo -S systemctl restart mongod")
    script.bash("mongosh load.js -p hunter22")
    script.add("assistant", "It took `mongosh -u root -p swordfish load.js`.")

    stored = everything_stored(home)

    assert [message.kind for message in Message.objects.order_by("pk")][-3:] == ["failure", "cure", "text"]
    assert not any(secret in stored for secret in ("hunter22", "swordfish", "ann@example.com"))


def test_the_title_expires_with_the_first_prompt(home):
    old, new = Script(home), Script(home)
    old.exchange("Plan the zeppelin launch", timestamp="2001-01-05T12:00:00Z")
    new.exchange("Plan the picnic")
    worker.read_what_is_new()
    Message.objects.update(mined=True)

    messages.expire()

    assert dict(Session.objects.values_list("id", "title")) == {old.id: "", new.id: "Plan the picnic"}
