import pytest

from mining.sources.failed_commands import CommandLine


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("cat > a.py <<'EOF' && make\nTEXT\nEOF\nls", "cat > a.py <<'EOF' && make …\nls"),
        ("cat > a.py <<EOF\nTEXT", "cat > a.py <<EOF …"),
        ("ssh web 'cat > a <<EOF\nTEXT\nEOF' && ls", "ssh web 'cat > a <<EOF … && ls"),
        ("git commit -m \"$(cat <<'EOF'\nTEXT\nEOF\n)\"", "git commit -m \"$(cat <<'EOF' …\n)\""),
        ("printf '%s\\n' 'TEXT' > a; echo \"TEXT\" | sudo tee b", "printf … > a; echo … | sudo tee b"),
        ("echo $((1<<20))\nmake", "echo $((1<<20))\nmake"),
        ("echo 'a > b' >&2", "echo 'a > b' >&2"),
    ],
)
def test_what_goes_into_a_file_is_not_shown(line, shown):
    assert CommandLine(line).shown == shown


def test_the_files_that_a_line_edits_may_be_quoted():
    line = CommandLine("echo a > 'my notes.md' 2>/dev/null; echo b | tee -a b.txt >/dev/null; sed -i 's/a b/c/' c.py")

    assert line.edits == ["my notes.md", "b.txt", "c.py"]
