"""What the benchmarks share: a throw-away HOME, and printing a table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support import recall_sets
from tests.support.home import Home
from tests.support.tools import NETWORK_ENV, OUTER_ENV, ROOT, eventually

__all__ = ["eventually", "large_vault", "recall_sets", "seconds", "table", "temporary_home"]


class CheckoutHome(Home):
    """A HOME that runs the memem of any checkout, with that checkout's Python."""

    def __init__(self, path, checkout, python):
        super().__init__(path)
        self.manage = [python, checkout / "manage.py"]
        self.env["MEMEM_VENV"] = str(python.parent.parent)

    def memem(self, *arguments, **options):
        return self.run(*self.manage, *arguments, **options)

    def spawn(self, *arguments, **env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = [*self.manage, *arguments]
        self.servers.append(subprocess.Popen(command, env=self.env | env, cwd=self.path, encoding="utf-8", **pipes))
        return self.servers[-1]


def add_checkout_options(parser):
    def absolute(path):
        return Path(path).absolute()  # a resolved link would lead out of a virtual environment

    parser.add_argument("--checkout", type=absolute, default=ROOT, help="measure the memem in this folder")
    parser.add_argument("--python", type=absolute, default=sys.executable, help="the Python that has its dependencies")


def input_of(body):
    """The JSON object that a request in OpenAI's form asks about."""
    message = body["messages"][-1]["content"]
    return json.loads(message[message.index("{") :])


@contextmanager
def temporary_home(*, semantic=False, checkout=ROOT, python=Path(sys.executable)):
    """With `semantic`, the model comes from MEMEM_TEST_MODEL, or else is downloaded."""
    with tempfile.TemporaryDirectory(prefix="memem-benchmark-") as folder:
        home = CheckoutHome(Path(folder), checkout, python)
        if semantic:
            hub = {name: value for name, value in os.environ.items() if name.startswith(("HF_HUB_", "HF_ENDPOINT"))}
            model = OUTER_ENV.get("MEMEM_TEST_MODEL", "")
            home.env |= NETWORK_ENV | hub | {"MEMEM_SEMANTIC": "1", "MEMEM_EMBEDDING_MODEL": model}
        try:
            yield home
        finally:
            home.close()


def large_vault(home, notes):
    """The developer set, filled up with notes in `general`, so that every query has to search them all."""
    corpus = recall_sets.rows(recall_sets.DEVELOPER / "corpus.jsonl")
    filler = [
        row | {"paths": [f"src/module{number}.py"] * (number % 3 == 0), "tags": [f"tag{number % 40}"]}
        for number, row in enumerate(recall_sets.filler(notes - len(corpus), ["general"]))
    ]
    recall_sets.write_notes(home.vault, [*corpus, *filler])


def seconds(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def table(header, rows):
    """Markdown, a row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
