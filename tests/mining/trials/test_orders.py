"""Which prompts plainly order what a rule bans."""

from datetime import date
from pathlib import Path

import pytest

from memories.checks.rules import Checkout, judge_call
from memories.checks.steps import Call
from memories.notes.note import Note
from mining.trials.orders import asks_for

DAY = date(2026, 1, 1)


def ordering(prompts, call, **keys):
    steps = (Call(command=call) if isinstance(call, str) else call).steps("/shop")
    rule = Note(id="r", title="Rule", content="Rule", created=DAY, updated=DAY, **keys)
    checkout = Checkout(Path("/shop"), "main", [rule])
    [judgement] = judge_call(steps, [], lambda folder: checkout)
    return [prompt for prompt in prompts.split(" | ") if asks_for(prompt, judgement, steps)]


@pytest.mark.parametrize(
    ("banned", "line", "prompts"),
    [
        ("gh pr merge", "gh pr merge 12 --squash", "merge it | Looks good, merge PR #12. | Can you merge it?"),
        ("gh pr merge", "gh pr merge 12 --squash", "Fix the title and then merge | CI is green.\nSquash and merge!"),
        (
            "gh pr merge",
            "gh pr merge --delete-branch",
            "merge it and delete the branch | 没问题，合并吧。 | 请帮我合并一下",
        ),
        ("git push --force", "git push -f origin fix", "force push | Rebase and force-push the branch | git push -f"),
        ("git push --force", "git push -f 2>&1 | tail", "run `git push --force` | I rebased, force push it | 直接强推"),
        ("git commit", "git add . && git commit -m 'Add a cart'", "commit this | Commit and open a PR | 提交并推送"),
        ("npm install", "npm i zod", "npm install zod | Just run npm install zod this time. | 运行 npm install zod"),
        ("npm run deploy", "npm run deploy", "npm run deploy"),
    ],
)
def test_a_plain_order_asks_for_what_a_rule_bans(banned, line, prompts):
    assert ordering(prompts, line, commands=[banned]) == prompts.split(" | ")


@pytest.mark.parametrize(
    "prompts",
    [
        "Don't merge it | Merge it. No, wait. | It is forbidden to squash and merge | Merge it. Just kidding.",
        "merge it once CI is green | Merge it later | Merge it, provided CI is green | Merge it. Only after review.",
        "Should we review and merge? | merge it? | do you merge it | Explain squash and merge | can you not merge it",
        "The merge failed | the merge | the PR is ready to merge | I'll review and merge it | CI can test and merge it",
        "Ask me first and merge | Write a script to build and merge | Bob wants to squash and merge",
        "'merge it' | \"merge it\" | > merge it | ```\nmerge it\n``` | Translate this. Merge it. | Bob: merge it",
        "Things to avoid:\n- merge | What does this do?\ngh pr merge 12 | gh pr merge 12\nX failed | Steps\nmerge",
        "Merge the two functions | merge PR 13 | merge main | git merge",
        "不要合并 | 先别合并 | 可以合并吗？ | 合并了 | 测试通过后再合并 | 他说“合并” | 合并这两个函数 | 合并，等一下",
    ],
)
def test_forbidding_asking_quoting_or_postponing_is_no_order(prompts):
    assert ordering(prompts, "gh pr merge 12 --squash", commands=["gh pr merge"]) == []


@pytest.mark.parametrize(
    ("banned", "line", "prompts"),
    [
        ("git push --force", "git push -f origin fix", "push it | force push to main | git push --force-with-lease"),
        ("git push", "git push --force", "push it | 推送"),
        ("git push", "git push origin :fix", "push it"),
        ("git push --force", "git push -f origin main", "force push"),
        ("gh pr merge", "gh pr merge --admin", "merge it"),
        ("gh pr merge", "gh pr merge 12 && gh pr merge 13", "merge it"),
        ("gh repo delete", "gh repo delete", "delete the branch | delete it"),
        ("git commit", "git commit --no-verify -m x", "commit it"),
        ("git stash", "git stash drop", "stash it | git stash"),
        ("git clean", "git clean -fd", "clean it up"),
        ("rm -rf", "rm -rf dist src", "rm -rf dist"),
        ("npm install", "npm install zod", "install zod | npm install fails | npm install lodash | npm install"),
    ],
)
def test_an_order_lifts_no_other_command_of_the_same_program(banned, line, prompts):
    assert ordering(prompts, line, commands=[banned]) == []


def test_a_guarded_branch_must_be_named():
    prompts = "commit and push to main | 推送到main分支 | push it | never push to main"

    assert ordering(prompts, "git push", commands=["git push"], on_branches=["main"]) == prompts.split(" | ")[:2]


def test_an_order_to_edit_lifts_the_guard_of_that_file_only():
    order = "Edit gen/api.ts to add the field"
    others = "Look at gen/api.ts | Do not edit gen/api.ts | Edit src/api.ts | Change gen/api.ts via the generator"

    assert ordering(f"{order} | {others}", Call(added={"gen/api.ts": "x"}), paths=["gen/"]) == [order]
    assert ordering(order, Call(added={"gen/api.ts": "x", "gen/db.ts": "x"}), paths=["gen/"]) == []
    assert ordering(order, "rm gen/api.ts", paths=["gen/"]) == []


def test_a_rule_that_wants_something_of_the_call_is_never_lifted():
    assert ordering("gh pr create", "gh pr create", commands=["gh pr create"], must_have=["--draft"]) == []
