import pytest

from tests.support.chat_server import ChatServer


@pytest.fixture
def chat(home):
    """A scripted model behind MEMEM_MODEL_URL. There is no claude."""
    with ChatServer() as server:
        home.configure(MEMEM_MODEL_URL=f"{server.url}/v1", MEMEM_MODEL="small", MEMEM_MINER_SETTLE_SECONDS=0)
        yield server
