"""Where the embedding model's files are, and fetching them. Run as a script, it downloads one model."""

import os
import sys
from pathlib import Path

WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"


def locate(folder: Path) -> tuple[Path, Path] | None:
    """Return the weights and the tokenizer, if the folder has both."""
    weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
    return (weights, folder / TOKENIZER) if weights and (folder / TOKENIZER).is_file() else None


def download(model: str, folder: Path) -> None:
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    os.environ.setdefault("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    from huggingface_hub import list_repo_files, snapshot_download  # it reads those variables on import

    files = list_repo_files(model)
    weights = [name for name in WEIGHTS if name in files]
    if not weights or TOKENIZER not in files:
        raise FileNotFoundError(f"{model} needs {TOKENIZER} and one of {', '.join(WEIGHTS)}")
    snapshot_download(model, allow_patterns=[TOKENIZER, weights[0]], local_dir=folder)


if __name__ == "__main__":
    try:
        download(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:  # noqa: BLE001  the edge of a task, whose last line the user is shown
        sys.exit(" ".join(str(error).split()))
