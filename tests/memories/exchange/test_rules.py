import pytest

from memem_site.operations.importing import import_path
from memories.models import Memory

FILES = {
    ".cursor/rules/ci.mdc": "---\ndescription: CI\nglobs: ci/*.{yaml,yml}, *.sh\nalwaysApply: false\n---\nPin actions.",
    "web/.cursor/rules/css.mdc": '---\ndescription:\nglobs: ["**/*.css", "*.scss"]\n---\nUse rem units.',
    ".claude/rules/api/errors.md": '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\nErrors are values.',
    ".claude/rules/sql.md": "---\npaths: db/*.{sql,py}\n---\nName every index.",
    ".cursorrules": "Answer briefly.\n\n```python\n@app.route\n```",
    "CLAUDE.md": "@AGENTS.md\n",
}
NOTES = {
    "Pin actions.": ["ci/*.{yaml,yml}", "*.sh"],
    "Use rem units.": ["web/**/*.css", "web/**/*.scss"],
    "Errors are values.": ["src/**/*.{ts,tsx}"],
    "Name every index.": ["db/*.{sql,py}"],
    "Answer briefly.\n\n```python\n@app.route\n```": [],
}


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_repositorys_rules_keep_their_project_and_their_globs(home, one_by_one):
    folder = home.repository("blog")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

    reports = [import_path(path) for path in ([folder / name for name in FILES] if one_by_one else [folder])]

    assert {each.content: each.paths for each in Memory.objects.all()} == NOTES
    assert {each.project_id for each in Memory.objects.all()} == {"blog"}
    (skipped,) = [each for report in reports for each in report.skipped]
    assert "@AGENTS.md" in skipped.source


def test_the_rules_in_the_home_folder_apply_everywhere(home):
    (home.path / ".claude" / "rules").mkdir(parents=True)
    (home.path / ".claude" / "rules" / "tone.md").write_text("Answer briefly.")

    import_path(home.path / ".claude" / "rules")

    assert Memory.objects.get().project_id == "general"


def test_a_line_that_includes_any_file_is_left_out_and_a_package_is_kept(home):
    for name in ("README", "openapi.yaml"):
        (home.project / name).write_text("Text.")
    text = "@README\n@openapi.yaml\n@~/.claude/mine\n\nWe fetch with:\n- @tanstack/react-query"
    (home.project / "CLAUDE.md").write_text(text)

    assert len(import_path(home.project / "CLAUDE.md").skipped) == 3
    assert Memory.objects.get().content == "We fetch with:\n- @tanstack/react-query"
