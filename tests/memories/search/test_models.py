"""Other embedding models than the default, and fetching one from a mirror."""

import json
import random
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from django.conf import settings

from memories.search import model_files, semantic
from recall import ranking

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


def test_a_server_maps_the_token_table_and_gets_the_same_vectors(home, embeddings):
    from memories.search.embedder import Embedder

    files, scratch = model_files.locate(Path(settings.MEMEM.embedding_model)), home.path / "scratch"
    scratch.mkdir()
    (scratch / "table.bin").write_bytes(b"what a killed server left")

    whole, mapped = Embedder(*files), Embedder(*files, scratch=scratch)

    for text in NOTES * 2:
        assert mapped.query(text).tolist() == whole.query(text).tolist()
    assert not scratch.exists()
    if sys.platform == "linux":
        assert str(scratch) in Path("/proc/self/maps").read_text()


def test_a_model_with_other_cosines_ranks_and_keywords_decide_what_is_given(home, embeddings, save):
    use_changed_model(home, prefix_every_text)
    photos, invoices, _ = map(save, NOTES)
    embedder = semantic.start(embed=None).embedder
    assert float(embedder.query("rename the header button") @ embedder.query(NOTES[1])) > 0.35

    assert ranking.recall("pictures show sideways", "shop")[0].memory == photos
    assert ranking.relevant("rename the header button", "shop") == []
    assert ranking.relevant("fix the gaps in our invoice numbers", "shop") == [invoices]


def test_a_model_that_tells_nothing_apart_leaves_keyword_search_and_says_so(home, embeddings, save):
    use_changed_model(home, shuffle_the_words)
    memory = save(NOTES[1])

    assert semantic.start(embed=None) is None
    assert "does not tell related texts" in semantic.describe().reason
    assert ranking.relevant("fix the gaps in our invoice numbers", "shop") == [memory]


@pytest.fixture
def mirror():
    """Answers as a plain file server does: with none of the hub's own headers on an error."""
    pytest.importorskip("huggingface_hub")
    answers = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status = answers.get(self.path.partition("/resolve/main/")[2], 404)
            self.send_response(status)
            self.send_header("Content-Length", "2")
            if status == 200:
                self.send_header("ETag", '"abc"')
                self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"{}")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", answers
        server.shutdown()


def download(home, url):
    return home.run(sys.executable, "-I", model_files.__file__, "some/model", home.path / "model", HF_ENDPOINT=url)


def test_a_mirrors_plain_404_leads_on_to_the_next_weights(bare_home, mirror):
    url, answers = mirror
    answers.update({"tokenizer.json": 200, "onnx/model.onnx": 200})

    assert download(bare_home, url).returncode == 0
    assert model_files.locate(bare_home.path / "model")[0].name == "model.onnx"


@pytest.mark.parametrize(("status", "cause"), [(404, "has none of"), (403, "403")])
def test_a_download_that_fails_names_the_cause(bare_home, mirror, status, cause):
    url, answers = mirror
    answers.update({"tokenizer.json": 200} | dict.fromkeys(model_files.WEIGHTS, status))

    done = download(bare_home, url)

    assert done.returncode and cause in done.stderr.splitlines()[-1]
