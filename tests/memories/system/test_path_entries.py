import pytest

from memories import projects, staleness
from memories.models import Memory
from memories.system.path_entries import covers


@pytest.mark.parametrize(
    ("entry", "file", "expected"),
    [
        ("./src/", "src/a.ts", True),
        ("src", "srcs/a.ts", False),
        ("src/**/*.ts", "src/a.ts", True),
        ("ci/*.{yaml,yml}", "ci/build.yml", True),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/*.tsx", "app/i/page.tsx", False),
    ],
)
def test_an_entry_is_a_file_a_folder_or_a_glob(entry, file, expected):
    assert covers(entry, file) == expected


def test_an_entry_with_braces_is_gone_only_when_every_choice_is(home, save):
    root = home.repository("shop")
    projects.for_folder(str(root))
    (root / "src").mkdir()
    (root / "compose.yml").touch()
    save("Keep these in step.", paths=["compose.{yaml,yml}", "{src,lib}/*.ts", "{old,older}/*.ts"])

    staleness.check()

    assert Memory.objects.get().missing_paths == ["{old,older}/*.ts"]
