"""Networks as functions from arrays to arrays: by PyTorch on a GPU, and by ONNX Runtime on a CPU.

The default swap's graphs ship without their weights, so on a CPU it needs neither PyTorch nor transformers.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from mvhoi.core.errors import MvhoiError, first_line
from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array
from mvhoi.media.identity import content_digest
from mvhoi.models.graphs.runtime import Graph
from mvhoi.models.graphs.store import stored_graph

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part

_LOADING = Lock()  # transformers' loader keeps its state in globals.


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


def graph_file(name: str) -> Path:
    """What `make graphs` writes for a part."""
    return Path(__file__).with_name("weightless") / f"{name}.onnx"


@dataclass(frozen=True)
class Network:
    """One whose graphs ship. `tools/export_graphs.py` lists them."""

    names: Sequence[str]  # of its parts
    weights: Callable[[], Sequence[Path]]  # safetensors files, which this may have to download
    parts: Callable[..., Mapping[str, "Part"]]  # its definition in PyTorch, from those files
    small: Sequence[str] = ()  # Parts that keep to their caller's thread, as it is faster to run several at once.

    def _on_cpu(self) -> list[Graph]:
        weights = self.weights()

        def load(name: str) -> Graph:
            file = graph_file(name)
            return stored_graph(name, content_digest(file), file.read_bytes, weights, name in self.small)

        return list(mapped(load, self.names))

    def _on_gpu(self, device: str) -> list[Graph]:
        with _LOADING:
            parts = self.parts(*self.weights())
            return [parts[name].on(device) for name in self.names]

    def load(self, device: str) -> list[Graph]:
        if device == "cpu":
            return self._on_cpu()
        network = _OnGpu(partial(self._on_gpu, device), self._on_cpu)
        return [partial(network.run, place) for place in range(len(self.names))]
