"""Networks as functions from arrays to arrays: by PyTorch on a GPU, and by ONNX Runtime on a CPU.

A network is translated once and kept in the cache, so that later runs import neither PyTorch nor transformers.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path

from mvhoi.core.errors import InputError, MvhoiError, first_line
from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array
from mvhoi.media.files import whole_file
from mvhoi.media.identity import cache_key, weights_digest
from mvhoi.models.graphs.runtime import Graph, session
from mvhoi.models.graphs.sources import code_behind

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part

LIBRARIES = "onnx", "onnxruntime", "torch", "transformers"  # Another release of any may give another graph.
_BUILDING = Lock()  # PyTorch's exporter and transformers' loader both keep their state in globals.
Parts = Callable[[], Mapping[str, "Part"]]


def graph_key(sources: Sequence[Path]) -> str:
    """It changes with a network's weights, its code and the libraries that translate it."""
    weights = [weights_digest(path) for path in sources if path.suffix != ".py"]
    code = code_behind([path for path in sources if path.suffix == ".py"])
    return cache_key(code, weights, [*map(version, LIBRARIES)])


def _on_cpu(names: Sequence[str], parts: Parts, sources: Sequence[Path], small: Sequence[str]) -> list[Graph]:
    single_thread, paths = [name in small for name in names], list[Path]()
    with ExitStack() as stack:
        with suppress(OSError, ValueError):  # With a cache that cannot be written, each run translates anew.
            folder = cached_assets_path("mvhoi", "graphs", graph_key(sources))
            paths = [folder / f"{name}.onnx" for name in names]
            stack.enter_context(FileLock(folder / "lock"))
        if paths:
            with suppress(Exception):  # They are missing or damaged, which the runtime tells with errors of many kinds.
                return list(mapped(session, paths, single_thread))
        with _BUILDING:
            built = parts()
            models = [built[name].translated() for name in names]
        with suppress(OSError, InputError):
            for path, model in zip(paths, models, strict=False):
                with whole_file(path, overwrite=True) as file:
                    file.write_bytes(model)
    return list(mapped(session, models, single_thread))


class _OnGpu:
    """A network on a GPU, which moves to the CPU for good if it fails there or gives no numbers."""

    def __init__(self, on_gpu: Callable[[], list[Graph]], on_cpu: Callable[[], list[Graph]]) -> None:
        self._graphs, self._on_cpu, self._lock = list[Graph](), cache(on_cpu), Lock()
        try:
            self._graphs = on_gpu()
        except MvhoiError:
            raise
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._graphs = []
        logging.getLogger("mvhoi").warning("note: the GPU failed (%s), so the CPU is used instead", first_line(error))

    def run(self, place: int, *inputs: Array) -> list[Array]:
        if graphs := self._graphs:
            try:
                return [np.asarray_chkfinite(output) for output in graphs[place](*inputs)]
            except Exception as error:
                self._give_up(error)
        with self._lock:
            graph = self._on_cpu()[place]
        return graph(*inputs)


def load_graphs(
    names: Sequence[str], parts: Parts, sources: Sequence[Path], device: str, small: Sequence[str] = ()
) -> list[Graph]:
    """The named parts of a network. `sources` are its weights, and the module that builds it.

    The `small` parts keep to their caller's thread, as it is faster to run several of them at once.
    """
    on_cpu = partial(_on_cpu, names, parts, sources, small)
    if device == "cpu":
        return on_cpu()

    def on_gpu() -> list[Graph]:
        with _BUILDING:
            built = parts()
        return [built[name].on(device) for name in names]

    network = _OnGpu(on_gpu, on_cpu)
    return [partial(network.run, place) for place in range(len(names))]
