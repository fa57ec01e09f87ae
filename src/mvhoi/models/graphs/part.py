"""One step of a PyTorch network, which can run as it is or be translated for ONNX Runtime."""

import logging
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from mvhoi.core.types import Array
from mvhoi.media.files import temporary_room
from mvhoi.models.graphs.runtime import fold_constants


@dataclass(frozen=True, eq=False)
class Part:
    module: nn.Module  # It returns a tuple.
    example: tuple[Tensor, ...]
    growing: int = 0  # This many of the last inputs may have any length.
    int8: bool = False

    def on(self, device: str) -> Callable[..., list[Array]]:
        module = self.module.to(device)

        @torch.inference_mode()
        def run(*inputs: Array) -> list[Array]:
            return [out.cpu().numpy() for out in module(*(torch.tensor(one, device=device) for one in inputs))]

        return run

    def translated(self) -> bytes:
        names = [f"input{place}" for place in range(len(self.example))]
        lengths = {name: {0: f"{name}_length"} for name in names[len(names) - self.growing :]}
        with tempfile.TemporaryDirectory() as folder, temporary_room(), warnings.catch_warnings(action="ignore"):
            path = Path(folder, "part.onnx")
            # The tracing exporter takes seconds where the newer one takes a minute. It is deprecated, which is why
            # pyproject.toml bounds PyTorch's version.
            torch.onnx.export(
                self.module.eval(),
                self.example,
                path,
                input_names=names,
                dynamic_axes=lengths,
                opset_version=20,
                dynamo=False,
            )
            return (_quantised(path) if self.int8 else path).read_bytes()


def _quantised(path: Path) -> Path:
    from onnxruntime.quantization import quantize_dynamic

    folded, quiet, handler = path.with_stem("folded"), logging.root.manager.disable, logging.NullHandler()
    fold_constants(path, folded)
    # The quantiser logs to the root logger, which would configure that for the host if it had no handler.
    logging.root.addHandler(handler)
    logging.disable(logging.WARNING)
    try:
        # Seven bits, since CPUs without VNNI overflow on eight.
        quantize_dynamic(folded, path, ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(quiet)
        logging.root.removeHandler(handler)
    return path
