import pytest

from tests.support.hooks import Hooks


@pytest.fixture
def hooks(home):
    return Hooks(home)
