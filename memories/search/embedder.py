"""The embedding model. Importing this needs the extra `semantic`."""

import os
from functools import cache
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and one is fast enough

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memories.search import languages
from memories.search.calibration import calibrate
from memories.search.scripts import Script, pieces, script_of
from memories.search.terms import script_share
from memories.system.onnx_model import OnnxModel

Vector = NDArray[np.float32]

NOTE_TOKENS = 192
QUERY_TOKENS = 96
_KNOWN_WORDS = 0.3  # a lower share of a text's words in an English vocabulary is another language


class Embedder:
    def __init__(self, weights: Path, tokenizer_file: Path, scratch: Path | None = None) -> None:
        self._model = OnnxModel(weights, scratch)
        tokenizer = Tokenizer.from_file(tokenizer_file)
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._one_token = len(self._tokenizer.encode("a").ids)  # with the marks for a text's start and end
        # English vocabularies have about 30,000 entries, and multilingual ones over 100,000.
        self.multilingual = tokenizer_file.stat().st_size > 2_000_000
        probed = cache(self.query)
        self.calibration = calibrate(lambda prompt, note: float(probed(prompt) @ probed(note)))
        self.dimensions = len(self.query("memem"))

    def query(self, text: str) -> Vector:
        return self._embed(text, QUERY_TOKENS)

    def note(self, passages: list[str]) -> Vector:
        """The direction halfway between a note's own text and its cues. Zero, if the model can read neither."""
        own, *cues = passages
        vectors = [self._embed(cue, QUERY_TOKENS) for cue in cues if self.understands(cue) > 0.5]
        understood = self.understands(own)
        if vectors:
            return _unit(self._embed(own, NOTE_TOKENS) * understood + np.mean(vectors, axis=0))
        return self._embed(own, NOTE_TOKENS) if understood >= 0.5 else np.zeros(self.dimensions, dtype=np.float32)

    def understands(self, text: str) -> float:
        """From 0 to 1. To an English model all Chinese looks alike, and so does all German."""
        if self.multilingual:
            return 1.0
        guess = languages.guess(text)
        if guess.is_foreign or not (guess.is_english or self._knows_the_words(text)):
            return 0.0
        return script_share(text, {Script.LATIN})

    def _knows_the_words(self, text: str) -> bool:
        """For a text with too few stop words to tell its language. The model has English words as one token each."""
        latin = [word for word in pieces(text) if word.isalpha() and script_of(word) == Script.LATIN]
        words = [word for word in latin if len(word) > 3]  # it has nearly every shorter one
        known = sum(word.isascii() and len(self._tokenizer.encode(word).ids) == self._one_token for word in words)
        return known >= _KNOWN_WORDS * len(words)

    def _embed(self, text: str, most_tokens: int) -> Vector:
        # One text at a time: a quantised model's result depends on what else is in the batch.
        tokens = list(self._tokenizer.encode(text).ids)
        ids = np.array([tokens[:-1][: most_tokens - 1] + tokens[-1:]], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._model.run(given)[0]
        return _unit(output.mean(axis=0) if output.ndim == 2 else output)


def _unit(vector: Vector) -> Vector:
    return (vector / max(float(np.linalg.norm(vector)), 1e-9)).astype(np.float32)
