from memories.api import MemoryOut
from memories.curation import review
from memories.models import Memory
from recall import framing

OLD, NEW = "The local Redis listens on port 6379", "The local Redis listens on port 6380"


def test_each_side_is_given_with_its_rival_until_the_user_settles_it(hooks, save):
    old = save(OLD, kind="convention", commands=["redis-cli"])
    new = save(NEW)
    old.refresh_from_db()

    assert "Disputed" in hooks.start() and NEW in hooks.of("second").before("redis-cli ping")
    assert NEW in MemoryOut.from_orm(old).warning and OLD in framing.entry(new)
    review.settle(next(review.open_questions()), "both")
    assert not any(map(framing.warning, Memory.objects.all()))
