import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memories import services
from memories.models import Memory
from memories.search import semantic
from memories.search.neighbours import nearest
from memories.vault import rescan
from recall import ranking


def write_chain(home, versions, name="approvals"):
    """Returns the live version."""
    ids = [f"{name}-{number:04}" for number in range(versions)]
    for number, id in enumerate(ids):
        retired = {"status": "deprecated", "replaced_by": ids[number + 1]} if number + 1 < versions else {}
        home.note(id, f"Release {name} go to approver{number}x.", id=id, project="shop", **retired)
    rescan.sync()
    semantic.start(embed=None)
    return Memory.objects.get(id=ids[-1])


def confidences(text):
    return {each.memory.id: each.confidence for each in ranking.recall(text, "shop")}


def test_many_versions_push_no_other_note_out(home, either_search, save):
    other = save("Release approvals need a signed changelog and a green pipeline on the main branch.")
    live = write_chain(home, 30)

    assert {each.memory for each in ranking.rank("release approvals", "shop", most=2)} == {live, other}


def test_earlier_versions_do_not_make_a_facts_words_common(home):
    live = write_chain(home, 30)
    with_history = confidences("who gives release approvals")
    for file in sorted(home.notes.glob("*.md"))[:-1]:
        file.unlink()
    rescan.sync()

    assert with_history == confidences("who gives release approvals") and live.id in with_history


def test_a_long_chain_costs_no_more_queries_than_a_short_one(home):
    costs = []
    for name, versions in [("approvals", 2), ("signatures", 200)]:
        live = write_chain(home, versions, name)
        with CaptureQueriesContext(connection) as queries:
            assert ranking.recall(f"{name} approver0x", "shop")[0].memory == live
        costs.append(len(queries))

    assert costs[0] == costs[1]


def test_a_new_value_meets_the_live_version_among_other_neighbours(home, either_search, save):
    other = save("Release approvals need a changelog.")
    live = write_chain(home, 30)

    near = nearest(services.draft("Release approvals go to Zoe.", project="shop"))

    assert {live, other} <= set(near) and len(near) <= 3


def test_an_earlier_value_meets_its_own_version_after_the_live_one(home, either_search):
    live = write_chain(home, 30)

    near = nearest(services.draft("Release approvals go to approver7x again.", project="shop"))

    assert [each.id for each in near] == [live.id, "approvals-0007"]


@pytest.mark.parametrize("link", ["successor-1234", "successo", "[[new]]"])
def test_a_successor_is_named_by_id_by_its_start_or_by_a_link(home, link):
    home.note("old", "Jobs run on Sidekiq.", status="deprecated", replaced_by=link)
    home.note("new", "Workers use Celery.", id="successor-1234")
    rescan.sync()

    assert list(confidences("sidekiq")) == ["successor-1234"]


def test_a_circle_or_a_lost_successor_leads_nowhere(home):
    home.note("a", "Jobs run on Sidekiq.", id="a", status="deprecated", replaced_by="b")
    home.note("b", "Jobs run on Celery.", id="b", status="deprecated", replaced_by="a")
    home.note("c", "Jobs run on cron.", id="c", status="deprecated", replaced_by="gone")
    rescan.sync()

    assert confidences("jobs") == {}
