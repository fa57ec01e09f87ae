"""Networks as functions from arrays to arrays: by PyTorch on a GPU, and by ONNX Runtime on a CPU.

A network is translated once and kept in the cache, so that later runs import neither PyTorch nor transformers.
"""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from huggingface_hub import cached_assets_path

from mvhoi.devices import mapped, threads
from mvhoi.media.files import whole_file
from mvhoi.types import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is on by default, and is read when the library loads.
import onnxruntime

if TYPE_CHECKING:
    from mvhoi.graphs.part import Part

Graph = Callable[..., list[Array]]
onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(3)


def _session(path: Path, alone: bool) -> Graph:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if alone else threads()
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # Each network would keep its own peak for good.
    # A waiting thread would take its core from the work that goes on beside the network.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def load_graphs(
    names: Sequence[str],
    parts: Callable[[], Mapping[str, "Part"]],
    sources: Sequence[Path],
    device: str,
    small: Sequence[str] = (),
) -> list[Graph]:
    """The named parts of a network. `sources` are the files that define it: its weights and its code.

    The `small` parts keep to their caller's thread, as it is faster to run several of them at once.
    """
    if device != "cpu":
        built = parts()
        return [built[name].on(device) for name in names]
    digest = hashlib.sha256(version("onnxruntime").encode())
    for source in (*sources, Path(__file__).with_name("part.py")):
        large = source.stat().st_size > 2**25  # The hub's cache names such a file by its content.
        digest.update(source.resolve().name.encode() if large else source.read_bytes())
    folder = cached_assets_path("mvhoi", "graphs", digest.hexdigest()[:16])
    paths = [folder / f"{name}.onnx" for name in names]
    alone = [name in small for name in names]
    with suppress(Exception):  # They are missing or damaged, which the runtime tells with errors of many kinds.
        return list(mapped(_session, paths, alone))
    with FileLock(folder / "lock"):
        with suppress(Exception):  # Another process may have made them meanwhile.
            return list(mapped(_session, paths, alone))
        built = parts()
        for name, path in zip(names, paths, strict=True):
            with whole_file(path, overwrite=True) as partial:
                partial.write_bytes(built[name].translated())
    return list(mapped(_session, paths, alone))
