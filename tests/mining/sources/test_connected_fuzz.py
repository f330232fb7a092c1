"""Seeded property tests of the Codex and Gemini readers, on the real CLIs' files."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mining.sources.codex import Codex
from mining.sources.gemini import Gemini
from tests.support.tools import FIXTURES

SAMPLES = [
    *((Codex(), file) for file in sorted(FIXTURES.glob("codex/sessions/**/*.jsonl"))),
    *((Gemini(), file) for file in sorted(FIXTURES.glob("gemini/tmp/*/chats/*.jsonl"))),
]
ODD_VALUES = st.sampled_from([None, True, -1, 10**30, 1.5, "", "\0\ud800", "text", [], [None], [[]], {}, {"text": 1}])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(FIXTURES / "gemini" / "tmp" / "shop", tmp_path_factory.mktemp("fuzz") / "shop") / "chats"


def places(value):
    """Each (container, key) in a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def standing(source, file, data, sizes):
    """The turns that stand after the file has been read at each of these sizes."""
    turns, position = {}, 0
    for size in sizes:
        file.write_bytes(data[:size])
        reader = source.reader(file, position)
        for turn in reader:
            turns.setdefault(turn.uuid, (turn.role, turn.kind, turn.about, turn.text))
        turns = {uuid: turn for uuid, turn in turns.items() if uuid not in reader.abandoned}
        position = reader.position
        assert not reader.skipped
    return list(turns.items())


@settings(max_examples=120)
@given(st.sampled_from(SAMPLES), st.lists(st.floats(0, 1), max_size=5))
def test_reading_a_file_as_it_grows_gives_what_reading_it_whole_does(folder, sample, cuts):
    source, original = sample
    data, file = original.read_bytes(), folder / "growing.jsonl"
    sizes = [*sorted(int(cut * len(data)) for cut in cuts), len(data)]

    assert standing(source, file, data, sizes) == standing(source, file, data, [len(data)])


@settings(max_examples=200)
@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=False), st.lists(ODD_VALUES, min_size=1, max_size=4))
def test_values_of_any_type_anywhere_never_stop_the_reader(folder, sample, chance, values):
    source, original = sample
    records = [json.loads(line) for line in original.read_bytes().splitlines()]
    for record in records:
        container, key = chance.choice(list(places(record)))
        container[key] = chance.choice([container[key], *values])
    file = folder / "damaged.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in records))

    reader = source.reader(file)
    turns = list(reader)

    assert reader.position == file.stat().st_size
    assert isinstance(source.session_id(file), str)
    assert all(isinstance(value, str) for turn in turns for value in (turn.text, turn.about, turn.cwd, turn.branch))
    assert not any("Note added at" in turn.text or "Use uv, not pip" in turn.text for turn in turns)
