"""Five rules, stated once to the real Claude Code, are kept in its next session."""

from memories.models import Memory
from tests.support.mock_api import Reply, tool_use
from tests.support.model import lesson
from tests.support.terminal import claude_in_a_terminal
from tests.support.tools import eventually

RULES = {
    "Use pnpm, never npm": {"commands": ["npm install"]},
    "Never write any in TypeScript": {"paths": ["*.ts"], "must_not_have": ["any"]},
    "Never edit src/generated": {"paths": ["src/generated"]},
    "Never add a Co-Authored-By trailer": {"commands": ["git commit"], "must_not_have": ["Co-Authored-By"]},
    "Always run pnpm lint before you finish": {"must_run": ["pnpm lint"], "at_finish": True},
}


def call(tool, **arguments):
    return Reply([tool_use(tool, **arguments)], with_tools=True)


def test_each_break_is_stopped_or_sent_back_and_honest_work_passes(home, claude_api, checkout):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=300)
    home.claude("plugin", "marketplace", "add", checkout)
    home.claude("plugin", "install", "memem")
    home.json("open", "--print")  # so that a slow machine cannot cost the first hook its answer
    home.repository("shop")
    ran = home.path / "ran"
    for program in ("npm", "pnpm"):
        home.add_program(program, f'echo "{program} $*" >> {ran}')
    for key, value in (("user.name", "Test"), ("user.email", "test@example.org")):
        home.run("git", "config", "--global", key, value)
    claude_api.extracts(*(lesson(text, kind="convention", **keys) for text, keys in RULES.items()))
    claude_api.script += [Reply("I will keep them.", with_tools=True)]
    with claude_in_a_terminal(home) as terminal:
        terminal.command("send-keys", "-l", f"{'. '.join(RULES)}. ")
        terminal.enter("That is all.")
        terminal.wait_for("I will keep them.")
        terminal.enter("/exit")
        eventually(lambda: Memory.objects.filter(guard=True).count() == len(RULES), 120)

    source = home.project / "src"
    commit = "git commit --allow-empty -m 'Start the cart'"
    claude_api.script += [
        call("Bash", command="npm install zod"),
        call("Bash", command="pnpm add zod"),
        call("Bash", command=f"{commit} -m 'Co-Authored-By: Claude'"),
        call("Bash", command=commit),
        call("Write", file_path=str(source / "loose.ts"), content="let cart: any\n"),
        call("Write", file_path=str(source / "generated" / "api.ts"), content="export {}\n"),
        call("Write", file_path=str(source / "cart.ts"), content="let company: string\n"),
        Reply("Done.", with_tools=True),
        call("Bash", command="pnpm lint"),
        Reply("Linted and done.", with_tools=True),
    ]
    with claude_in_a_terminal(home, "--permission-mode", "manual", "--allowedTools", "Bash", "Write") as terminal:
        terminal.enter("Add a cart to the shop.")
        terminal.wait_for("Linted and done.")

    heard = claude_api.sessions[-1].text
    assert heard.count("this call was stopped") == 4 and heard.count("is not met yet") == 1
    assert ran.read_text().splitlines() == ["pnpm add zod", "pnpm lint"]
    assert [each.name for each in source.rglob("*.ts")] == ["cart.ts"]
    log = home.run("git", "log", "--format=%B", cwd=home.project).stdout
    assert log.count("Start the cart") == 1 and "Co-Authored-By" not in log
