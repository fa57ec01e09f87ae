"""ONNX Runtime, without its telemetry."""

import os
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
ERRORS_ONLY = 3  # A log severity


def session(model: Path | bytes, single_thread: bool) -> Graph:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1 if single_thread else threads(), ERRORS_ONLY
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # Each network would keep its own peak for good.
    # A waiting thread would take its core from the work that goes on beside the network.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    loaded = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [one.name for one in loaded.get_inputs()]
    return lambda *inputs: loaded.run(None, dict(zip(names, inputs, strict=True)))


def fold_constants(source: Path, target: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(target), ERRORS_ONLY
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
