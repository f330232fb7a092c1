"""Running an ONNX model in little memory. Importing this needs the extra `semantic`."""

import mmap
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_TABLE = "table.bin"
_LEAST_TABLE_BYTES = 10_000_000  # larger than any one layer of the models that suit a CPU
# The last release for Intel Macs lacks this.
_CAN_MAP = hasattr(onnxruntime.SessionOptions, "add_external_initializers_from_files_in_memory")


class OnnxModel:
    """Half or more of a text model is a table with a row for each token, and one text needs a few of the rows.

    Given a `scratch` folder, which it empties, it leaves that table on disk. That doubles the time to load.
    """

    def __init__(self, weights: Path, scratch: Path | None = None) -> None:
        onnxruntime.disable_telemetry_events()
        self._table: mmap.mmap | None = None
        if scratch and _CAN_MAP and _has_room(scratch.parent, weights):
            try:
                self._session = self._open_apart(weights, scratch)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)  # a mapped file outlives its name
        else:
            self._session = _open(weights, _options())
        self._inputs = [each.name for each in self._session.get_inputs()]

    def run(self, given: Mapping[str, Any]) -> Any:
        """The first output. Inputs that this model does not take are left out."""
        outputs = self._session.run(None, {name: given[name] for name in self._inputs})
        if self._table:
            self._table.madvise(mmap.MADV_DONTNEED)  # or the pages would add up to the whole table again
        return outputs[0]

    def _open_apart(self, weights: Path, scratch: Path) -> onnxruntime.InferenceSession:
        rest, table = _write_apart(weights, scratch)
        if not (table.exists() and table.stat().st_size):
            return _open(weights, _options())
        with table.open("rb") as file:
            self._table = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        options = _options()
        options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
        options.add_external_initializers_from_files_in_memory([_TABLE], [self._table], [len(self._table)])
        return _open(rest, options)


def _write_apart(weights: Path, folder: Path) -> tuple[Path, Path]:
    """The model without its table, and the table."""
    folder.mkdir(exist_ok=True)
    rest, options = folder / "rest.onnx", _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(rest)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", _TABLE)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_min_size_in_bytes", str(_LEAST_TABLE_BYTES)
    )
    _open(weights, options)
    return rest, folder / _TABLE


def _has_room(folder: Path, weights: Path) -> bool:
    return shutil.disk_usage(folder).free > 2 * weights.stat().st_size


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_cpu_mem_arena = False  # it would keep for good what the longest text needed
    options.enable_mem_pattern = False  # and this a plan for each length of text
    return options


def _open(file: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
