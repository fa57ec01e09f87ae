"""Giving a traced graph its weights, by constant folding.

A graph takes each tensor of a file as an input named `FILE:TENSOR`, where FILE is that file's place in a list. What
our modules derive from those tensors, such as merged layers, is part of the trace, and is computed here once.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper
from safetensors import SafetensorError, safe_open

from mvhoi.core.errors import InputError, first_line
from mvhoi.core.types import Array
from mvhoi.models.graphs.quantising import quantised
from mvhoi.models.graphs.runtime import run_once

INT8 = "int8"  # In a graph's metadata, this asks for its matrix products in bytes.


def _read(wanted: onnx.ValueInfoProto, files: Sequence[Path]) -> Array:
    place, _, name = wanted.name.partition(":")
    path, shape = files[int(place)], tuple(side.dim_value for side in wanted.type.tensor_type.shape.dim)
    try:
        with safe_open(path, "numpy") as file:
            tensor = file.get_tensor(name)
    except SafetensorError as error:
        raise InputError(f"{path} cannot be read: {first_line(error)}") from error
    if tensor.shape != shape or not np.isfinite(tensor).all():
        raise InputError(f"{path} does not fit: {name} should be {shape} and finite")
    return tensor.astype(np.float32, copy=False)


def _fixed_and_varying(nodes: Sequence[NodeProto], fixed: set[str]) -> tuple[list[NodeProto], list[NodeProto]]:
    """The nodes that follow from the `fixed` values alone, and the others."""
    known, before, during = {*fixed, ""}, [], []  # An optional input that is left out has no name.
    for node in nodes:
        if known.issuperset(node.input):
            known.update(node.output)
            before.append(node)
        else:
            during.append(node)
    return before, during


def _with_graph(model: ModelProto, graph: onnx.GraphProto) -> ModelProto:
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)


def _folded(model: ModelProto, nodes: Sequence[NodeProto], given: dict[str, Array], used: set[str]) -> dict[str, Array]:
    """Those of the `used` values that are given, are the graph's own, or come from these nodes."""
    values, others = {one.name: numpy_helper.to_array(one) for one in model.graph.initializer} | given, []
    for node in nodes:
        if node.op_type == "Transpose" and node.input[0] in values:  # As a view, or most weights would be held twice.
            values[node.output[0]] = values[node.input[0]].transpose(node.attribute[0].ints)
        else:
            others.append(node)
    if derived := [name for node in others for name in node.output if name in used]:
        feeds = {name: values[name] for node in others for name in node.input if name in values}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feeds.items()
        ]
        deriving = helper.make_graph(others, "weights", inputs, [*map(helper.make_empty_tensor_value_info, derived)])
        values |= zip(derived, run_once(_with_graph(model, deriving).SerializeToString(), feeds), strict=True)
    return {name: value for name, value in values.items() if name in used}


def filled(traced: bytes, files: Sequence[Path]) -> bytes:
    model = onnx.load_from_string(traced)
    graph = model.graph
    weights, inputs = ([one for one in graph.input if (":" in one.name) == is_weight] for is_weight in (True, False))
    before, nodes = _fixed_and_varying(graph.node, {one.name for one in (*weights, *graph.initializer)})
    used = {name for node in nodes for name in node.input}
    constants = _folded(model, before, {one.name: _read(one, files) for one in weights}, used)
    if any(entry.key == INT8 for entry in model.metadata_props):
        nodes, constants = quantised(nodes, constants)
    whole = _with_graph(model, helper.make_graph(nodes, "step", inputs, graph.output))
    whole.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return whole.SerializeToString()
