import subprocess

import pytest

from memories import projects
from memories.curation import tidying
from memories.models import Memory
from memories.system.path_entries import alternatives, covers


@pytest.mark.parametrize(
    ("entry", "file", "expected"),
    [
        ("./src/", "src/a.ts", True),
        ("src", "srcs/a.ts", False),
        ("src/**/*.ts", "src/a.ts", True),
        ("ci/*.{yaml,yml}", "ci/build.yml", True),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/*.tsx", "app/i/page.tsx", False),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/page.tsx", "app/d/page.tsx", False),
        ("app/[[...slug]]/**/*.ts", "app/[[...slug]]/a/b.ts", True),
        ("*/post-[user-id].vue", "pages/post-[user-id].vue", True),
        ("app/(shop)/@cart/*.tsx", "app/(shop)/@cart/page.tsx", True),
        ("{{name}}/*.html", "{{name}}/a.html", True),
        ("{src, lib}/*.ts", "lib/a.ts", True),
        ("src\\*.ts", "src/a.ts", True),
        ("./*.py", "a.py", True),
        ("./*.py", "src/a.py", False),
        ("/etc/*.conf", "/etc/a.conf", True),
        ("**/build/**", "/home/build/shop/a.py", False),
    ],
)
def test_an_entry_is_a_file_a_folder_or_a_glob(entry, file, expected):
    assert covers(entry, file) == expected


FILES = """
    a.py .hidden.py src/a.py src/A.PY config/x.json config/.x.json config/locales/en/x.json lib/config/x.json
    a/b/c.py a/x/b/c.py a/x/y/b/z/c.py a/xb/c.py v1.sql v10.sql db/v2.sql db/7.sql x.c src/x.h packages/ui/src/a/b.ts
""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "glob",
    [
        *("*.py", "config/*.json", "config/*", "config/**", "**/config/*.json", "a/**/b/**/c.py", "a/*/c.py"),
        *("v?.sql", "db/v[0-9].sql", "db/[0-9].sql", "v[!2].sql", "*.[ch]", "packages/*/src", "conf*", "**"),
    ],
)
def test_a_glob_covers_what_git_takes_it_to(home, glob):
    root = home.repository("shop")
    (root / ".gitignore").write_text(glob)
    command = ["git", "-c", "core.ignoreCase=false", "check-ignore", *FILES]
    by_git = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.split()

    assert [file for file in FILES if covers(glob, file)] == by_git


def test_braces_expand_and_stay_bounded():
    assert sorted(alternatives("{a,b/{c,d}}.{x}")) == ["a.{x}", "b/c.{x}", "b/d.{x}"]
    assert len(alternatives("{a,b}" * 40)) == len(alternatives("{1..999999999}")) == 256
    assert alternatives("{" * 5000) == ["{" * 5000]


def test_a_glob_is_not_taken_for_a_missing_file(home, save):
    projects.scope_of(str(home.repository("shop")))
    save("Number them.", paths=["v?.sql", "v[0-9].sql", "app/[id]/page.tsx", "gone/v?.sql"])

    tidying.record_missing_paths()

    assert Memory.objects.get().missing_paths == ["app/[id]/page.tsx", "gone/v?.sql"]


def test_an_entry_with_braces_is_gone_only_when_every_choice_is(home, save):
    root = home.repository("shop")
    projects.scope_of(str(root))
    (root / "src").mkdir()
    (root / "compose.yml").touch()
    save("Keep these in step.", paths=["compose.{yaml,yml}", "{src,lib}/*.ts", "{old,older}/*.ts"])

    tidying.record_missing_paths()

    assert Memory.objects.get().missing_paths == ["{old,older}/*.ts"]


def test_a_guard_against_a_file_is_not_outdated_by_its_absence(home, save):
    projects.scope_of(str(home.repository("shop")))
    save("Never create package-lock.json.", kind="convention", paths=["package-lock.json"], guard=True)

    tidying.record_missing_paths()

    assert Memory.objects.get().missing_paths == []


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("Never edit package-lock.json.", []),
        ("Never create package-lock.json; we use pnpm.", []),
        ("不要提交 package-lock.json。", []),
        ("Keep package-lock.json sorted, and never add comments.", ["package-lock.json"]),
    ],
)
def test_a_ban_that_is_no_guard_is_not_outdated_by_its_files_absence(home, save, text, missing):
    projects.scope_of(str(home.repository("shop")))
    save(text, kind="convention", paths=["package-lock.json"])

    tidying.record_missing_paths()

    assert Memory.objects.get().missing_paths == missing
