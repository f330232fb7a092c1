"""The embedding model, and putting its cosines on one scale. Importing this needs the extra `semantic`."""

import os
from dataclasses import dataclass
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and one is fast enough
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memories.search import languages
from memories.search.languages import Script, pieces, script_of
from memories.search.terms import script_share

Vector = NDArray[np.float32]

NOTE_TOKENS = 192
QUERY_TOKENS = 96
_KNOWN_WORDS = 0.3  # a lower share of a text's words in an English vocabulary is another language

# A prompt, the note that answers it, and their cosine under the default model.
PROBES = [
    ("pictures show sideways", "Uploaded photos are rotated by their EXIF data.", 0.40),
    ("login keeps expiring", "Session tokens last fifteen minutes.", 0.46),
    ("how do we ship a release", "Pushing a version tag deploys to production.", 0.45),
    ("the totals are off by a cent", "Money is stored as integers, never as floats.", 0.33),
    ("add a column to the table", "Schema changes need a database migration.", 0.17),
    ("emails never arrive", "Outgoing mail is sent through an SMTP relay.", 0.44),
    ("the suite fails at random", "Flaky tests share one temporary folder.", 0.25),
    ("translate the menu into French", "Interface strings live in locale files.", 0.28),
]
_UNRELATED = 0.03  # the mean for a prompt and the other notes
_TOLERANCE = 0.05  # quantised arithmetic differs between processors


@dataclass(frozen=True)
class Calibration:
    """Maps a model's cosines to the default model's. One gives unrelated texts 0.05, and another 0.75."""

    is_default: bool = True  # it answers as the model does for which the gate was fitted
    is_useful: bool = True  # it tells related texts from unrelated ones
    slope: float = 1.0
    offset: float = 0.0

    def scaled(self, cosine: float) -> float:
        return min(1.0, self.slope * cosine + self.offset)


class Embedder:
    def __init__(self, weights: Path, tokenizer_file: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_cpu_mem_arena = False  # it would keep for good what the longest text needed
        options.enable_mem_pattern = False  # and this a plan for each length of text
        self._model = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(tokenizer_file)
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._one_token = len(self._tokenizer.encode("a").ids)  # with the marks for a text's start and end
        # English vocabularies have about 30,000 entries, and multilingual ones over 100,000.
        self.multilingual = tokenizer_file.stat().st_size > 2_000_000
        self.calibration = self._calibrate()
        self.dimensions = len(self.query("memem"))

    def query(self, text: str) -> Vector:
        return self._embed(text, QUERY_TOKENS)

    def note(self, passages: list[str]) -> Vector:
        """Return the direction halfway between a note's own text and its cues, or zero if it can read neither."""
        own, *cues = passages
        vectors = [self._embed(cue, QUERY_TOKENS) for cue in cues if self.understands(cue) > 0.5]
        understood = self.understands(own)
        if vectors:
            return _unit(self._embed(own, NOTE_TOKENS) * understood + np.mean(vectors, axis=0))
        return self._embed(own, NOTE_TOKENS) if understood >= 0.5 else np.zeros(self.dimensions, dtype=np.float32)

    def understands(self, text: str) -> float:
        """Return how much of a text the model can read, from 0 to 1. To an English one all German looks alike."""
        if self.multilingual:
            return 1.0
        guess = languages.guess(text)
        if guess.is_foreign or not (guess.is_english or self._knows_the_words(text)):
            return 0.0
        return script_share(text, {Script.LATIN})

    def _calibrate(self) -> Calibration:
        """Try the model on a few texts whose relation is known."""
        prompts, notes, known = zip(*PROBES, strict=True)
        cosines = np.array([self.query(text) for text in prompts]) @ np.array([self.query(text) for text in notes]).T
        own = cosines.diagonal()  # of each prompt with its own note
        if np.abs(own - known).max() < _TOLERANCE:
            return Calibration()
        related = float(own.mean())
        unrelated = float(cosines[~np.eye(len(PROBES), dtype=bool)].mean())
        answered = np.count_nonzero(own == cosines.max(axis=1))
        if answered <= len(PROBES) / 2 or related <= unrelated:
            return Calibration(is_default=False, is_useful=False)
        usual = float(np.mean(known))
        slope = (usual - _UNRELATED) / (related - unrelated)
        return Calibration(is_default=False, slope=slope, offset=usual - slope * related)

    def _knows_the_words(self, text: str) -> bool:
        """Whether enough of the words are one token each, as English ones are. For a text with few stop words."""
        latin = [word for word in pieces(text) if word.isalpha() and script_of(word) == Script.LATIN]
        words = [word for word in latin if len(word) > 3]  # it has nearly every shorter one
        known = sum(word.isascii() and len(self._tokenizer.encode(word).ids) == self._one_token for word in words)
        return known >= _KNOWN_WORDS * len(words)

    def _embed(self, text: str, most_tokens: int) -> Vector:
        # One text at a time: a quantised model's result depends on what else is in the batch.
        tokens = list(self._tokenizer.encode(text).ids)
        ids = np.array([tokens[:-1][: most_tokens - 1] + tokens[-1:]], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = {each.name: given[each.name] for each in self._model.get_inputs()}
        output = self._model.run(None, inputs)[0][0]
        return _unit(output.mean(axis=0) if output.ndim == 2 else output)


def _unit(vector: Vector) -> Vector:
    return (vector / max(float(np.linalg.norm(vector)), 1e-9)).astype(np.float32)
