"""Dynamic quantisation of a graph's matrix products: int8 weights by channel, and uint8 inputs as they arrive.

It gives what `onnxruntime.quantization` does, whose loop over the channels would hold up a first run for a minute.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import NodeProto, TensorProto, helper

from mvhoi.core.types import Array

LARGEST = 64  # Seven bits, since CPUs without VNNI overflow on eight.


def _rounded(weight: Array) -> tuple[Array, Array]:
    """A matrix (inputs, outputs) as bytes, and each output's scale."""
    scales = np.abs(weight).max(0) / LARGEST
    scales[scales < np.finfo(scales.dtype).tiny] = 1
    return np.rint(weight / scales).astype(np.int8), scales


def _product(given: str, weight: str, product: str) -> list[NodeProto]:
    """The pattern that the runtime fuses into one kernel."""
    rounded, scale, zero, sums, floats, scales = (f"{product}/{step}" for step in range(6))
    return [
        helper.make_node("DynamicQuantizeLinear", [given], [rounded, scale, zero]),
        helper.make_node("MatMulInteger", [rounded, f"{weight}/bytes", zero, f"{weight}/zeros"], [sums]),
        helper.make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
        helper.make_node("Mul", [scale, f"{weight}/scales"], [scales]),
        helper.make_node("Mul", [floats, scales], [product]),
    ]


def quantised(nodes: Sequence[NodeProto], constants: Mapping[str, Array]) -> tuple[list[NodeProto], dict[str, Array]]:
    """A graph's nodes and constants, with each product by a constant matrix in bytes."""
    changed, values = list[NodeProto](), dict(constants)
    for node in nodes:
        if node.op_type not in ("MatMul", "Gemm") or node.input[1] not in constants:
            changed.append(node)
            continue
        (given, weight, *bias), (output,) = node.input, node.output
        transposed = any(option.name == "transB" and option.i for option in node.attribute)
        matrix, scales = _rounded(constants[weight].T if transposed else constants[weight])
        values |= {f"{output}/bytes": matrix, f"{output}/scales": scales}
        values[f"{output}/zeros"] = np.zeros(scales.shape, np.int8)
        changed += _product(given, output, f"{output}/product" if bias else output)
        changed += [helper.make_node("Add", [f"{output}/product", *bias], [output])] if bias else []
    used = {name for node in changed for name in node.input}
    return changed, {name: value for name, value in values.items() if name in used}
