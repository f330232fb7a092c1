import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.system import shell


def test_a_command_has_its_words_assignments_and_redirections_with_their_places():
    line = """NAME='é 中' PORT=1 /bin/curl >out.txt -u "a:b c"d 2>&1 \\\n  -s <<< hello"""

    (command,) = shell.parse(line)

    assert command.argv == ("curl", "-u", "a:b cd", "-s")
    assert [line[word.start : word.end] for word in command.words] == ["/bin/curl", "-u", '"a:b c"d', "-s"]
    assert [(name, value.text, line[value.start : value.end]) for name, value in command.assignments] == [
        ("NAME", "é 中", "'é 中'"),
        ("PORT", "1", "1"),
    ]
    assert [(each.operator, each.target.text, each.writes_file) for each in command.redirections] == [
        (">", "out.txt", True),
        ("2>&", "1", False),
        ("<<<", "hello", False),
    ]


def test_each_command_knows_the_operator_after_it_and_whether_it_is_in_a_substitution():
    commands = shell.parse("(a; b) &&\n c $(d | e) || f # g\nh & i")

    assert [(each.argv[0], each.operator, each.depth) for each in commands] == [
        *[("a", ";", 0), ("b", "&&", 0), ("d", "|", 1), ("e", "", 1)],
        *[("c", "||", 0), ("f", "\n", 0), ("h", "&", 0), ("i", "", 0)],
    ]


def test_a_here_document_belongs_to_the_command_that_opens_it():
    commands = shell.parse("cat <<'A' 2>&1 | diff - <<-B; ls\ndon't <<B\n  A\nA\n\ttwo\n\tB\npwd")

    assert [(each.argv[0], [document.text for document in each.here_documents]) for each in commands] == [
        *[("cat", ["don't <<B\n  A\n"]), ("diff", ["\ttwo\n"]), ("ls", []), ("pwd", [])]
    ]


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("for f in a $(b); do c; done > log", ["b", "c"]),
        ("for ((i=0; i<3; i++)); do a; done", ["a"]),
        ("case $x in a|b) c;; *) d;; esac", ["c", "d"]),
        ("f() { a; }; while ! b; do c; done", ["a", "b", "c"]),
        ("[[ a && b < c ]] || [ -f x ] && export A=1", ["[[", "[", "export"]),
        ("a `b` `c` <(d)", ["b", "c", "d", "a"]),
        ("a\n\\b\nc\\\nd", ["a", "b", "cd"]),
    ],
)
def test_only_what_runs_is_a_command(line, programs):
    assert [words[0] for words in shell.split(line)] == programs


@pytest.mark.parametrize(
    "before",
    [
        "echo $((1<<20))",
        "((x <<= 2))",
        "echo $'don\\'t'",
        pytest.param("cat <<E\n" + "it's $x \\\" (\n" * 6000 + "E\ntrue", id="long here-document"),
        pytest.param("echo '" + "x" * 100_000 + "'", id="long word"),
        pytest.param("a && b | " * 2000 + "c", id="long list"),
        "grep '<<E' notes # <<F",
        "ssh web 'cat <<E\nx\nE'\ncat <<E\ny\nE\ncat <<G\nz\nG",
        "echo don't",
        'echo "unclosed',
        "echo $(date",
        "echo a )",
        "ls *(.)",
    ],
)
@pytest.mark.parametrize("command", ["git push", "git push 'origin' \"main\"\ncat <<E\nE\nF"])
def test_a_command_is_found_whatever_comes_before_it(before, command):
    parsed = shell.parse(f"{before}\n{command}")

    assert ("git", "push") in [each.argv[:2] for each in parsed]


def test_a_lone_dash_is_a_word():
    assert shell.split("cat - 2>&1 | python - <<E\nE") == [("cat", "-"), ("python", "-")]


def test_a_here_document_that_is_never_closed_takes_the_rest():
    commands = shell.parse("cat <<E && ls\nrm x")

    assert [each.argv for each in commands] == [("cat",), ("ls",)]
    assert commands[0].here_documents[0].text == "rm x"


def test_nesting_past_the_limit_hides_nothing_after_it():
    parsed = shell.parse("a $(" * 2000 + ")" * 2000 + "; make")

    assert parsed[-1].argv == ("make",)


@given(st.lists(st.sampled_from([*"'\"\\$`(){}[];&|<>#\n -=2é\0\ud800", "<<E", "\nE\n", "if ", "a"])).map("".join))
def test_any_text_gives_words_that_lie_in_it_in_order(line):
    for command in shell.parse(line):
        edges = [edge for word in command.words for edge in (word.start, word.end)]
        assert [0, *edges, len(line)] == sorted([0, *edges, len(line)])
