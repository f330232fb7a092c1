from django.utils import timezone

from memories import queries, services
from memories.models import Event, Memory
from memories.vault import audit, rescan, vault_files


def test_an_action_is_one_set_and_one_signal_and_a_name_joins_actions(save):
    sent = []

    def listen(changes, **_):
        sent.append(changes.retracted)

    audit.vault_changed.connect(listen)
    with audit.action(name="session"):
        first = save("First.")
        save("Second.")
    with audit.action(name="session"):
        services.deprecate_memory(first)
    with audit.action():
        services.deprecate_memory(first)

    assert sent == [False, True]
    assert Event.objects.values("change").distinct().count() == 1


def test_a_chain_knows_its_end_whatever_happens_to_its_links(home, save):
    chain = [save("Version 0.")]
    for number in range(1, 6):
        chain.append(save(f"Version {number}.", replaces=[chain[-1].id]))

    def ends():
        return [queries.live_successor(each) for each in Memory.objects.order_by("key")]

    services.restore_memory(chain[2])
    assert ends() == [chain[2]] * 3 + [chain[5]] * 3
    services.deprecate_memory(chain[5])
    vault_files.file(chain[1].path).unlink()
    rescan.sync()
    assert ends() == [None, chain[2], None, None, None]


def test_chains_written_by_hand_are_followed_and_a_loop_has_no_end(home):
    home.note("a", "A.", id="aaaa1111-x", status="deprecated", replaced_by="bbbb2222")
    home.note("b", "B.", id="bbbb2222-x", status="deprecated", replaced_by="[[The end]]")
    home.note("The end", "C.", id="cccc3333-x")
    rescan.sync()
    assert queries.live_successor(queries.get_memory("aaaa1111")).content == "C."

    home.note("The end", "C.", id="cccc3333-x", status="deprecated", replaced_by="aaaa1111")
    rescan.sync()
    assert queries.live_successor(queries.get_memory("aaaa1111")) is None


def test_retractions_are_what_no_longer_holds_as_it_was_given(save):
    replaced, corrected, retired, deleted, tagged = (save(f"Fact {word}.") for word in "abcde")
    retitled = save("Fact f.")
    given = dict.fromkeys(Memory.objects.values_list("id", flat=True), timezone.now())

    successor = save("Fact z.", replaces=[replaced.id])
    services.edit_memory(corrected, content="Fact y.")
    services.deprecate_memory(retired)
    services.delete_memory(deleted)
    services.tag_memory(tagged, ["x"])
    services.edit_memory(retitled, title="Never f")

    found = {each.title: each.now for each in queries.retractions(given)}
    assert found == {"Fact a": successor, "Fact b": corrected, "Fact c": None, "Fact d": None, "Fact f": retitled}
