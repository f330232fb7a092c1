"""Other embedding models than the default, and fetching one from a mirror."""

import json
import random
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

import pytest
from django.apps import apps
from django.conf import settings

from memories.models import EmbeddingFailure
from memories.search import model_files, semantic
from memories.system import processes
from recall import ranking
from tests.support.hooks import passing_the_gate

NOTES = [
    "Uploaded photos appear rotated because EXIF orientation is dropped.",
    "Invoices are numbered without gaps.",
    "The staging database is reset every night.",
]


def use_changed_model(home, change):
    """The default model's weights under a changed tokenizer behave as another model."""
    folder = shutil.copytree(settings.MEMEM.embedding_model, home.path / "model")
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    change(tokenizer)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), "utf-8")
    home.configure(MEMEM_EMBEDDING_MODEL=folder)


def prefix_every_text(tokenizer):
    """All texts then look alike, as they do to the E5 models."""
    words = f"[CLS] {'this is a short passage of text . ' * 3}".split()
    start = tokenizer["post_processor"]["special_tokens"]["[CLS]"]
    start.update(tokens=words, ids=[tokenizer["model"]["vocab"][word] for word in words])


def shuffle_the_words(tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    words = [word for word in vocabulary if word.isalpha()]
    vocabulary.update(
        zip(words, random.Random(0).sample([vocabulary[word] for word in words], len(words)), strict=True)
    )


def test_the_default_model_is_known_by_its_answers(home, embeddings):
    assert semantic.start().embedder.calibration.is_default


def test_a_model_with_other_cosines_ranks_and_keywords_decide_what_is_given(home, embeddings, save):
    use_changed_model(home, prefix_every_text)
    photos, invoices, _ = map(save, NOTES)
    embedder = semantic.start(embed=None).embedder
    assert float(embedder.query("rename the header button") @ embedder.query(NOTES[1])) > 0.35

    assert ranking.recall("pictures show sideways", "shop")[0].memory == photos
    assert passing_the_gate("rename the header button", "shop") == []
    assert passing_the_gate("fix the gaps in our invoice numbers", "shop") == [invoices]


def test_a_model_that_tells_nothing_apart_leaves_keyword_search_and_says_so(home, embeddings, save):
    use_changed_model(home, shuffle_the_words)
    memory = save(NOTES[1])

    assert semantic.start(embed=None) is None
    assert "does not tell related texts" in semantic.describe().reason
    assert passing_the_gate("fix the gaps in our invoice numbers", "shop") == [memory]


def test_a_failure_is_told_to_other_processes_until_the_model_loads(home, embeddings):
    use_changed_model(home, lambda tokenizer: None)
    weights = home.path / "model/onnx/model_quantized.onnx"
    moved = weights.rename(home.path / "elsewhere")

    assert semantic.start() is None
    assert "lacks model.onnx" in home.json("status")["search"]["reason"]

    moved.rename(weights)
    assert semantic.start()
    assert home.json("status")["search"]["semantic"] == "on"


@pytest.mark.parametrize(("text", "reasons"), [('{"some/model": "no network"}', ["no network"]), ('{"some', [])])
def test_an_upgrade_moves_embedding_json_into_the_database(home, text, reasons):
    (home.state / "embedding.json").write_text(text)

    import_module("memories.migrations.0005_embedding_failure").import_file(apps, None)

    assert [failure.reason for failure in EmbeddingFailure.objects.all()] == reasons
    assert not (home.state / "embedding.json").exists()


class Mirror(BaseHTTPRequestHandler):
    """Answers as the hub does, for a model with the server's `files`."""

    def do_HEAD(self):
        body = {"id": "some/model", "sha": "0" * 40}
        if self.server.status != 200:
            body = {"error": "Refused"}
        elif "/tree/" in self.path:
            body = [{"type": "file", "path": name, "size": 2, "oid": "1" * 40} for name in self.server.files]
        elif "/resolve/" in self.path:
            body = {}
        self.body = json.dumps(body).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.body)))
        self.send_header("ETag", '"abc"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)


def download(home, files, status=200):
    pytest.importorskip("huggingface_hub")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.status = files, status
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [sys.executable, "-I", model_files.__file__, "some/model", home.path / "model"]
        done = home.run(*command, HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    return done


def test_only_the_first_choice_of_weights_is_fetched(bare_home):
    done = download(bare_home, ["tokenizer.json", "model.onnx", "onnx/model.onnx", "onnx/model_fp16.onnx"])

    assert done.returncode == 0, done.stderr
    weights, _ = model_files.locate(bare_home.path / "model")
    assert list(bare_home.path.glob("model/**/*.onnx")) == [weights] == [bare_home.path / "model/onnx/model.onnx"]


@pytest.mark.parametrize(("status", "cause"), [(200, "needs tokenizer.json and one of"), (403, "403")])
def test_a_download_that_fails_names_the_cause(bare_home, status, cause):
    done = download(bare_home, ["tokenizer.json"], status)

    assert done.returncode and cause in processes.last_line(done.stderr)
