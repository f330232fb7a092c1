import pytest

from tests.support import writer_faults
from tests.support.chat_server import ChatServer


@pytest.mark.parametrize("name", writer_faults.WRITERS)
def test_a_writer_that_is_killed_tears_nothing_and_can_be_run_again(bare_home, tmp_path, name):
    with ChatServer() as model:
        bare_home.add_model(model)
        bare_home.env["MEMEM_MINER_SETTLE_SECONDS"] = "0"
        bare_home.json("setup")
        writer_faults.furnish(bare_home, model)

        assert writer_faults.kill_at_each_moment(bare_home, writer_faults.WRITERS[name], tmp_path / "spare", step=7)
