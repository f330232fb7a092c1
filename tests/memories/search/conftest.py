import pytest


@pytest.fixture(params=["keywords", "embeddings"])
def either_search(request, home):
    if request.param == "embeddings":
        request.getfixturevalue("embeddings")
