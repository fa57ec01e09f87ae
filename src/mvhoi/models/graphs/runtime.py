"""ONNX Runtime, without its telemetry."""

import os
import platform
from collections.abc import Callable
from pathlib import Path

from mvhoi.core.parallel import threads
from mvhoi.core.types import Array

# Telemetry is on by default, and this is read only while the library loads. The host's own value is then put back.
_hosts_own, os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY"), "1"
import onnxruntime  # noqa: E402

del os.environ["ORT_DISABLE_TELEMETRY"]
os.environ.update({} if _hosts_own is None else {"ORT_DISABLE_TELEMETRY": _hosts_own})
onnxruntime.disable_telemetry_events()  # For a host that had loaded it already.

Graph = Callable[..., list[Array]]
BUILD = onnxruntime.__version__, platform.machine()  # Another may optimise a graph in another way.
ERRORS_ONLY = 3  # A log severity
LEVELS = onnxruntime.GraphOptimizationLevel


def _options(level: onnxruntime.GraphOptimizationLevel, thread_count: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, ERRORS_ONLY
    options.intra_op_num_threads = thread_count
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # Each network would keep its own peak for good.
    # A waiting thread would take its core from the work that goes on beside the network.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def session(model: Path, single_thread: bool) -> Graph:
    options = _options(LEVELS.ORT_ENABLE_ALL, 1 if single_thread else threads())
    loaded = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [one.name for one in loaded.get_inputs()]
    return lambda *inputs: loaded.run(None, dict(zip(names, inputs, strict=True)))


def run_once(model: bytes, inputs: dict[str, Array]) -> list[Array]:
    options = _options(LEVELS.ORT_DISABLE_ALL, 1)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, inputs)


def save_optimised(model: bytes, path: Path) -> None:
    """Short of the layouts that suit only this CPU, since machines may share a cache."""
    options = _options(LEVELS.ORT_ENABLE_EXTENDED, 1)
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.disable_prepacking", "1")
    onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
