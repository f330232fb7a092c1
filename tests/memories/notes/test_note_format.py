from dataclasses import replace
from datetime import date

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from memories.errors import UnreadableNoteError
from memories.notes import reading, writing
from memories.notes.note import Note

DAY = date(2026, 4, 13)
CLEAN = """---
id: "00123456"
title: "Fix: see #12"
project: "shop"
tags: [mail, jobs]
related: ["5e1f09aa"]
created: 2026-04-13
importance: 4
status: deprecated
---
重试 8 次。

---

More text.
"""


def parse(data):
    return reading.parse(data.encode() if isinstance(data, str) else data, path="memories/a.md", modified=DAY)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        *(CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        "\n \n" + CLEAN,
        CLEAN.replace("title:", "Title:").replace("tags:", "TAGS:"),
        *(CLEAN.replace(" [mail, jobs]", tags) for tags in ("\n  - mail\n  - jobs", " mail, jobs", " #mail #jobs")),
        *(CLEAN.replace("[mail, jobs]", tags) for tags in ("[#mail, #jobs]", "mail jobs", "mail，jobs")),
        CLEAN.replace('"00123456"', "00123456"),
        *(CLEAN.replace("2026-04-13", day) for day in ('"2026-04-13"', "2026-04-13T10:00:00Z", "2026/4/13")),
        *(CLEAN.replace("2026-04-13", day) for day in ("13.04.2026", "April 13, 2026", "2026年4月13日")),
        *(CLEAN.replace("2026-04-13", day) for day in ("13 April 2026", "Apr 13th, 2026 9:30", "4/13/2026")),
        *(CLEAN.replace("importance: 4", f"importance: {value}") for value in ('"4"', "high", "4.0")),
        CLEAN.replace("deprecated", "Deprecated"),
        CLEAN.replace('"shop"', "shop # the shop\ndescription: Fix: the thing"),
        *(CLEAN.replace('["5e1f09aa"]', link) for link in ("[[queue-5e1f09aa]]", '["[[queue-5e1f09aa|Queue]]"]')),
        CLEAN.replace('"Fix: see #12"', "Fix: see #12"),
    ],
    ids=lambda data: "",
)
def test_notes_as_people_save_them_read_like_a_clean_one(data):
    assert parse(data) == parse(CLEAN)
    assert (parse(data).note.id, parse(data).note.title) == ("00123456", "Fix: see #12")


def test_a_note_without_front_matter_gets_a_stable_id_and_a_title():
    note = parse("# Deploys\n\nUse blue-green.").note

    assert (note.title, note.project, note.id) == ("Deploys", "general", parse("Other text").note.id)


@pytest.mark.parametrize(
    ("day", "cause"),
    [("03/04/2026", "either way round"), ("2026-02-30", "not a date"), ("maybe 3 times in 2026", "not a date")],
)
def test_an_unclear_date_is_named_and_the_rest_is_read(day, cause):
    parsed = parse(CLEAN.replace("2026-04-13", day))

    assert cause in parsed.warnings[0] and parsed.note.importance == 4


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("---\nid: a\nText", "no closing"),
        ("---\nid: [a\n---\nText", "not valid YAML"),
        ("---\na: &x [1]\nb: *x\n---\nText", "alias"),
        ("---\na: " + "[" * 5000 + "]" * 5000 + "\n---\nText", "nest"),
        ("---\ntitle：旧\nstatus：deprecated\n---\nText", "plain colon"),
        ("---\nstatus: maybe\n---\nText", "status is 'maybe'"),
        ("---\nschema_version: 2\n---\nText", "newer memem"),
        ("中文笔记".encode("gbk"), "save it as UTF-8"),
        ("x" * 1_000_001, "limit"),
    ],
    ids=lambda value: "",
)
def test_an_unreadable_note_names_the_cause(data, cause):
    with pytest.raises(UnreadableNoteError, match=cause):
        parse(data)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edit_changes_one_line_and_no_other_byte(codec):
    text = CLEAN.replace("importance: 4", "# mine\naliases:\n  - 1234e567\nImportance: 4  # why").replace("\n", "\r\n")
    note = parse(text).note

    edited = writing.edit(text.encode(codec), note, replace(note, importance=2))

    assert edited == text.replace("Importance: 4", "Importance: 2").encode(codec)


def test_comments_survive_an_edit_of_their_key():
    text = "---\nstatus: active #keep\ntags:\n  - one # why\n  #- two\n---\nText\n"
    note = parse(text).note

    edited = writing.edit(text.encode(), note, replace(note, status="held", tags=["three"])).decode()

    assert 'status: held #keep\ntags: ["three"]\n # why\n  #- two\n' in edited


LINE = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).map(lambda text: " ".join(text.split()))
BODY = st.text(st.sampled_from("ab 中\n-#:`'\"[]{}\\")).map(str.strip).filter(bool)


@given(title=LINE.filter(bool), content=BODY, cues=st.lists(LINE.filter(bool), unique=True, max_size=3), evidence=BODY)
def test_any_note_survives_writing_and_editing(title, content, cues, evidence):
    plain = Note(id="1234e567", title="Plain", content="Text", created=DAY, updated=DAY)
    note = replace(plain, title=title, content=content, cues=cues, evidence=evidence)

    assert parse(writing.render(note)).note == note
    assert parse(writing.edit(writing.render(plain), plain, note)).note == note
    assert yaml.safe_load(writing.render(note).decode().split("\n---\n")[0])["title"] == title


@pytest.mark.parametrize("line", ["importance: 4{}", "importance:{}4", 'title: "A"{}', "importance: 4{}# why"])
def test_a_long_run_of_spaces_is_edited_like_one_space(line):
    text = f"---\n{line.format(' ' * 64_000)}\n---\nText\n"
    note = parse(text).note
    wanted = replace(note, importance=2, title="B")

    assert parse(writing.edit(text.encode(), note, wanted)).note == wanted


@pytest.mark.parametrize("paths", ["ci/*.{yaml,yml}, src", "[ci/*.{yaml,yml}, src]", '["ci/*.{yaml,yml}", src]'])
def test_a_comma_in_a_globs_braces_does_not_split_it(paths):
    assert parse(f"---\npaths: {paths}\n---\nText").note.paths == ["ci/*.{yaml,yml}", "src"]


def test_a_list_between_two_rules_is_prose():
    text = "---\n- Step one: build\n- Step two: ship\n---\nThen wait."

    assert reading.read_parts(text.encode()) == ({}, text)


@pytest.mark.parametrize(
    ("front", "importance"), [('  "importance": 4', 4), ("# why\n  importance: 2", 2), ("importance: ４／５", 4)]
)
def test_indented_keys_and_full_width_values_are_read(front, importance):
    parsed = reading.parse(f"---\n{front}\n---\nText.".encode(), path="a.md", modified=date(2026, 1, 1))

    assert (parsed.note.importance, parsed.note.content, parsed.warnings) == (importance, "Text.", [])
