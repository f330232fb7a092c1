"""Where the embedding model's files are, and fetching them. Run as a script, it downloads one model."""

import os
import sys
from http import HTTPStatus
from pathlib import Path

WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"


def locate(folder: Path) -> tuple[Path, Path] | None:
    """The weights and the tokenizer, if the folder has both."""
    weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
    return (weights, folder / TOKENIZER) if weights and (folder / TOKENIZER).is_file() else None


def download(model: str, folder: Path) -> None:
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    os.environ.setdefault("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    if not _fetch(model, TOKENIZER, folder):
        sys.exit(f"{model} has no {TOKENIZER}")
    if not any(_fetch(model, name, folder) for name in WEIGHTS):
        sys.exit(f"{model} has none of {', '.join(WEIGHTS)}")


def _fetch(model: str, name: str, folder: Path) -> bool:
    """Whether the model has this file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

    try:
        hf_hub_download(model, name, local_dir=folder)
    except RemoteEntryNotFoundError:
        return False
    except LocalEntryNotFoundError as error:
        # A mirror's answers lack the hub's own headers, and the library takes them for a lost connection.
        answer = error.__cause__
        if not isinstance(answer, HfHubHTTPError):
            raise
        if answer.response.status_code != HTTPStatus.NOT_FOUND:
            sys.exit(f"the server answered {answer.response.status_code} for {name}")
        return False
    return True


if __name__ == "__main__":
    download(sys.argv[1], Path(sys.argv[2]))
