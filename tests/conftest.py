import os
import shutil
from collections import Counter
from unittest import mock

import pytest
from django.db import connection
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from memem_site import database
from memem_site.config import load_config
from memories import queries, services
from memories.system import deferred
from tests.settings import OUTER_ENV
from tests.support import tools
from tests.support.chat_server import ChatServer
from tests.support.home import Home
from tests.support.model import Model

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(each.longrepr[2].removeprefix("Skipped: ") for each in terminalreporter.stats.get("skipped", []))
    if reasons:
        terminalreporter.section(f"{reasons.total()} tests did not run")
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count:4}  {reason}")
        terminalreporter.line(
            "`.ci/run` installs what is missing and runs them all, on Debian or Ubuntu. Elsewhere, put claude, codex,\n"
            "gemini, chromium and tmux on PATH, set MEMEM_TEST_MODEL as CONTRIBUTING.md shows, and set CI=true."
        )


@pytest.fixture(scope="session")
def migrated(django_db_blocker):
    """Tests use a database of their own on disk, as the product does, and not pytest-django's."""
    with django_db_blocker.unblock():
        database.prepare()
        connection.close()
        yield database.file()


@pytest.fixture
def bare_home(tmp_path):
    """A HOME in which memem has never run."""
    home = Home(tmp_path / "home")
    yield home
    home.close()


@pytest.fixture
def home(bare_home, migrated, settings, monkeypatch):
    """A HOME with memem set up, which this process uses too."""
    home = bare_home
    home.state.mkdir(mode=0o700)
    monkeypatch.chdir(home.path)  # commands default to the project that they run in
    for name in ("memem.db", database.RECORD):
        shutil.copy(migrated.with_name(name), home.state)

    def configure(**variables):
        home.env |= {name: str(value) for name, value in variables.items()}
        os.environ.update(home.env)
        settings.MEMEM = load_config()

    home.configure = configure
    with (
        mock.patch.dict(os.environ, clear=True),
        mock.patch.dict(connection.settings_dict, NAME=home.state / "memem.db"),
    ):
        configure()
        database.prepare()
        yield home
        deferred._jobs.clear()
        connection.close()
        os.environ["PYTEST_CURRENT_TEST"] = ""  # pytest removes it next


@pytest.fixture
def model(home):
    """A scripted model, which answers this process and those that the test starts. There is no claude."""
    with ChatServer() as server:
        home.add_model(server)
        home.configure(MEMEM_MINER_SETTLE_SECONDS=0)
        yield server


@pytest.fixture
def claude_api(home):
    """Puts the real Claude Code CLI on PATH, talking to a scripted API. It is slow: for tests about that CLI."""
    with Model() as api:
        home.add_claude(tools.require(tools.claude_cli(), "The Claude Code CLI"), api)
        home.configure(MEMEM_MINER_SETTLE_SECONDS=0)
        yield api


@pytest.fixture
def embeddings(home):
    folder = tools.require(OUTER_ENV.get("MEMEM_TEST_MODEL"), "MEMEM_TEST_MODEL (a folder with the embedding model)")
    home.configure(MEMEM_SEMANTIC=1, MEMEM_EMBEDDING_MODEL=folder)


@pytest.fixture
def save(home):
    def save(content, *, project="shop", replaces=(), **fields):
        saved = services.save_memory(services.draft(content, project=project, **fields), replaces=replaces)
        return queries.get_memory(saved.id)

    return save


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """The project's files without its caches and environments, as a clone has them."""
    folder = tmp_path_factory.mktemp("checkout") / "memem"
    left_out = shutil.ignore_patterns(
        ".git", ".*_cache", ".hypothesis", ".venv", "venv", "__pycache__", "tests", "dist"
    )
    return shutil.copytree(tools.ROOT, folder, ignore=left_out)
