import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hooks.agents import codex, json_text

TEXTS = st.text('ab/*"\\,:{}[] é', max_size=6)
VALUES = st.recursive(
    st.integers() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6
)
GAPS = st.sampled_from(["", " ", "\n  ", '/* a, "b" } */', ' // c, "d"\n'])


@st.composite
def commented_objects(draw):
    entries = draw(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=4))
    parts = [draw(GAPS).join(["", json.dumps(key), ":", json.dumps(value), ""]) for key, value in entries.items()]
    return entries, f"{draw(GAPS)}{{{','.join(parts)}}}{draw(GAPS)}"


@given(commented_objects(), VALUES)
def test_adding_to_json_changes_one_value_and_keeps_every_comment(example, value):
    entries, text = example

    added = json_text.add(text, [], value, "memem")
    removed = json_text.remove(added, ["memem"])

    assert json_text.load(added) == entries | {"memem": value}
    assert json_text.load(removed) == entries
    assert removed == text


@given(commented_objects(), st.data())
def test_any_entry_can_be_removed_from_json(example, data):
    entries, text = example
    key = data.draw(st.sampled_from(list(entries)))

    assert json_text.load(json_text.remove(text, [key])) == {k: v for k, v in entries.items() if k != key}


@pytest.mark.parametrize(
    "text",
    [
        "",
        'model = "o3"',
        '# mine\nmodel = "o3"  # why\n\n[mcp_servers.docs]\ncommand = "docs"\n\n# trusted\n[projects."/a"]\nx = 1\n',
        '[mcp_servers]\ndocs = { command = "docs" }\n',
        'mcp_servers.docs.command = "docs"\n',
        'mcp_servers = { docs = { command = "docs" } }\n',
    ],
)
def test_a_toml_table_comes_and_goes_without_a_trace(text):
    added = codex.with_server(text, {"command": "sh", "args": ["a b"]})
    removed = codex.without_server(added)

    assert tomllib.loads(added)["mcp_servers"]["memem"] == {"command": "sh", "args": ["a b"]}
    assert codex.with_server(added, {"command": "sh", "args": ["a b"]}) == added
    assert tomllib.loads(removed) == tomllib.loads(text)
    assert removed == text or text.startswith("mcp_servers = {")


def test_what_was_written_after_a_toml_table_outlives_it():
    before, after = '[mcp_servers.docs]\ncommand = "docs"\n', '\n# my laptop\n[projects."/a"]\nx = 1\n'
    approval = '\n[mcp_servers.memem.tools.memory_save]\napproval_mode = "approve"\n'
    text = codex.with_server(before, {"command": "sh"}) + after + approval

    assert codex.without_server(text) == before + after
