import pytest

from mining import tasks
from mining.models import Session
from mining.sessions import discovery, lifecycle


@pytest.fixture
def read(home):
    def read(file):
        discovery.scan()
        tasks.read(*Session.objects.values_list("id", flat=True))
        return Session.objects.get(id=file.stem)

    return read


@pytest.fixture
def mine(read, model):
    """Mines a transcript in this process, with these lessons as the extractor's reply if any are given."""

    def mine(file, *lessons):
        if lessons:
            model.extracts(*lessons)
        session = read(file)
        lifecycle.request([session])
        tasks.mine(session.id)
        session.refresh_from_db()
        assert not session.error
        return session

    return mine
