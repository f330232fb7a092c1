from memories.system import deferred


def test_why_shows_all_that_a_session_was_given_with_each_cause(home, hooks, save):
    assert home.json("why") == {"session": "", "given": []}
    rule = save("Answer briefly.", kind="preference")
    guard = save("Deploys need a ticket.", commands=["deploy"], guard=True)
    cure = save("Run make vendor first.", errors=["cannot find -lvec"])
    hooks.of("session-before").start()
    hooks.start()
    hooks.prompt("write a haiku")
    hooks.refusal("Bash", command="deploy --password=hunter2hunter2")
    hooks.of("session", agent_id="helper").output("a secret line\nld: cannot find -lvec")
    deferred.run()

    given = home.json("why")["given"]

    assert [(each["trigger"], each["subagent"], each["notes"][0]["id"]) for each in given] == [
        ("start", "", rule.id),
        ("guard", "", guard.id),
        ("late", "helper", rule.id),
        ("error", "helper", cure.id),
    ]
    shown = home.memem("why", "session").stdout
    assert "Guard: deploy --password" in shown and "cannot find -lvec (from: make | tail)" in shown
    assert "hunter2" not in shown and "secret line" not in shown
    assert "More than one session" in home.memem("why", "sess").stderr
