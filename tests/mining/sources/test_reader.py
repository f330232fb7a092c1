import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mining import health, worker
from mining.models import Message, Session
from mining.sessions import discovery
from mining.sources import records
from mining.sources.claude_code import ClaudeReader as Reader
from tests.support.tools import FIXTURES

SAMPLES = FIXTURES / "claude-code"
EXPECTED = json.loads((SAMPLES / "expected-dialogue.json").read_text("utf-8"))


def said(file, position=0):
    return [turn.text for turn in Reader(file, position)]


@pytest.mark.parametrize("name", EXPECTED, ids=lambda name: name[-14:])
@pytest.mark.parametrize(("codec", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_reader_finds_exactly_the_dialogue(name, codec, end, tmp_path):
    file = tmp_path / "session.jsonl"
    file.write_bytes((SAMPLES / name).read_text("utf-8").replace("\n", end).encode(codec))
    reader = Reader(file)

    prose = [turn for turn in reader if turn.kind == "text"]
    assert [{"role": turn.role, "text": turn.text, "uuid": turn.uuid} for turn in prose] == EXPECTED[name]
    assert not reader.skipped


def test_bad_lines_are_skipped_and_reported_and_a_half_written_one_is_awaited(home, monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_BYTES", 1000)
    file = home.transcript("first", "x" * 2000, id="s")
    with file.open("a") as opened:
        opened.write('{broken\n{"type": "novel", "text": "hi"}\n{"type": "user", "message": {"content": "sec')
    worker.read_what_is_new()

    message = health.problems()[0].message
    assert all(cause in message for cause in ("over", "broken", "form 'novel'", "half-written"))
    with file.open("a") as opened:
        opened.write('ond"}}\n')
    worker.read_what_is_new()
    assert list(Message.objects.values_list("text", flat=True)) == ["first", "second"]


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_that_is_not_utf_8_is_reported_and_read_once_it_is_saved_as_that(home, codec):
    file = home.transcript("Café", id="s")
    text = file.read_text("utf-8").replace("\\u00e9", "é")
    file.write_text(text, codec)
    worker.read_what_is_new()

    assert "not JSON in UTF-8" in health.problems()[0].message and not Message.objects.exists()
    file.write_text(text, "utf-8")
    worker.read_what_is_new()
    assert Message.objects.get().text == "Café" and not health.problems()


def test_lone_surrogates_are_replaced_wherever_they_are_and_pairs_are_kept(tmp_path):
    odd = "a\ud83d 😀 \\ud83d"
    record = {"type": "user", "uuid": odd, "cwd": odd, "gitBranch": odd, "message": {"content": odd}}
    (file := tmp_path / "session.jsonl").write_text(json.dumps(record))

    [turn] = Reader(file)

    assert {turn.text, turn.uuid, turn.cwd, turn.branch} == {"a? 😀 \\ud83d"}


def test_a_scan_of_unchanged_transcripts_reads_none(home):
    home.add_samples()
    worker.read_what_is_new()
    discovery.scan()

    assert Session.objects.count() == len(EXPECTED) and not Session.objects.filter(unread=True)


def test_the_config_folder_and_extra_folders_are_found(home):
    home.transcript("one", id="one").parent.parent.parent.rename(home.path / "config")
    home.transcript("two", id="two").parent.rename(home.path / "extra")
    home.configure(CLAUDE_CONFIG_DIR=home.path / "config", MEMEM_EXTRA_SESSION_DIRS=f"/nowhere:{home.path}/extra")

    discovery.scan()

    assert set(Session.objects.values_list("id", flat=True)) == {"one", "two"}


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["user", "assistant", "attachment", "text", "tool_use"]),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["type", "message", "content", "text", "attachment", "timestamp"]), inner)
    ),
)


@given(junk=st.lists(JSON.map(json.dumps).map(str.encode) | st.binary()), cut=st.integers(0, 400))
def test_no_line_stops_the_reader_and_reading_in_two_goes_loses_nothing(tmp_path, junk, cut):
    file = tmp_path / "session.jsonl"
    good = b'{"type": "user", "message": {"content": "kept"}}\n'
    data = good + b"\n".join(junk) + b"\n" + good
    file.write_bytes(data)
    whole = said(file)
    file.write_bytes(data[:cut])
    reader = Reader(file)
    first = [turn.text for turn in reader]
    file.write_bytes(data)

    assert whole[0] == whole[-1] == "kept"
    assert first + said(file, reader.position) == whole
