"""Trace the default swap's networks into the weightless graphs that ship. Run it, as `make graphs`, after changing one.

New values for the same tensors need no new graph.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, helper, numpy_helper
from safetensors.numpy import load_file

from mvhoi.core.types import Array
from mvhoi.models.graphs import Network, graph_file
from mvhoi.models.landmarks import LANDMARKS
from mvhoi.models.motion.runtime import MOTION
from mvhoi.models.perception.view import PERCEPTION
from mvhoi.models.photos.reading import PHOTO_NETWORKS
from mvhoi.models.sam import SAM

NETWORKS = SAM, PERCEPTION, LANDMARKS, MOTION, *PHOTO_NETWORKS
Fingerprint = tuple[tuple[int, ...], bytes]


def _fingerprint(tensor: Array) -> Fingerprint:
    return tensor.shape, hashlib.sha256(np.ascontiguousarray(tensor, np.float32)).digest()


def _names_by_value(files: Sequence[Path]) -> dict[Fingerprint, list[str]]:
    """Loaders rename tensors, so each is found in its file by its value."""
    names = defaultdict(list)
    for place, file in enumerate(files):
        for name, tensor in sorted(load_file(file).items()):
            names[_fingerprint(tensor)].append(f"{place}:{name}")
    return names


def _likest(names: Sequence[str], traced_name: str) -> str:
    """Of tensors that are equal now, and may not be after more training, the one whose name is most alike."""
    return max(names, key=lambda name: SequenceMatcher(None, name, traced_name).ratio())


def _without_weights(graph: GraphProto, names: dict[Fingerprint, list[str]]) -> GraphProto:
    """The files' tensors become inputs, and every other value is numbered, which drops the modules' long names."""
    renamed, inputs, own = {"": ""} | {one.name: one.name for one in graph.input}, {}, []
    for tensor in graph.initializer:
        if equal := names.get(_fingerprint(values := numpy_helper.to_array(tensor))):
            name = renamed[tensor.name] = _likest(equal, tensor.name)
            inputs[name] = helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
        else:
            own.append(numpy_helper.from_array(values, renamed.setdefault(tensor.name, str(len(renamed)))))
    for node in graph.node:
        if node.op_type in ("If", "Loop"):
            raise ValueError(f"{node.name} holds a graph of its own, which constant folding would not look into")
        for ends in node.input, node.output:
            ends[:] = [renamed.setdefault(name, str(len(renamed))) for name in ends]
        for field in "name", "doc_string", "metadata_props":
            node.ClearField(field)
    outputs = [
        helper.make_tensor_value_info(renamed[it.name], it.type.tensor_type.elem_type, None) for it in graph.output
    ]
    return helper.make_graph(graph.node, "step", [*graph.input, *inputs.values()], outputs, own)


def weightless(network: Network) -> Iterator[tuple[str, ModelProto]]:
    files = network.weights()
    names, parts = _names_by_value(files), network.parts(*files)
    for name in network.names:
        model = parts[name].traced()
        model.graph.CopyFrom(_without_weights(model.graph, names))
        model.ClearField("producer_version")
        yield name, model


def main() -> None:
    for network in NETWORKS:
        for name, model in weightless(network):
            graph_file(name).write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
