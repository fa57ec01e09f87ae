"""One step of a PyTorch network, which can run as it is or be traced for ONNX Runtime."""

import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from threading import Lock

import onnx
import torch
from torch import Tensor, nn

from mvhoi.core.types import Array
from mvhoi.models.graphs.filling import INT8

_TRACING = Lock()  # PyTorch's exporter keeps its state in globals.


@dataclass(frozen=True, eq=False)
class Part:
    make: Callable[..., nn.Module]  # From the sources, a module that returns a tuple.
    sources: tuple[nn.Module | Mapping[str, Tensor], ...]  # They hold the weights, as their files have them.
    example: tuple[Tensor, ...]
    growing: int = 0  # This many of the last inputs may have any length.
    int8: bool = False

    def on(self, device: str) -> Callable[..., list[Array]]:
        module = self.make(*self.sources).to(device)

        @torch.inference_mode()
        def run(*inputs: Array) -> list[Array]:
            return [out.cpu().numpy() for out in module(*(torch.tensor(one, device=device) for one in inputs))]

        return run

    def traced(self) -> onnx.ModelProto:
        """Its initialisers are the sources' tensors, unchanged."""
        names, file = [f"input{place}" for place in range(len(self.example))], io.BytesIO()
        lengths = {name: {0: f"{name}_length"} for name in names[len(names) - self.growing :]}
        with _TRACING, warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes seconds where the newer one takes a minute. It is deprecated, which is why
            # pyproject.toml bounds PyTorch's version.
            torch.onnx.export(
                _MadeAndRun(self).eval(),
                self.example,
                file,  # type: ignore[arg-type]
                input_names=names,
                dynamic_axes=lengths,
                opset_version=20,
                do_constant_folding=False,
                keep_initializers_as_inputs=True,  # Otherwise tensors that happen to be equal are merged.
                dynamo=False,
            )
        model = onnx.load_from_string(file.getvalue())
        del model.graph.input[len(names) :]
        onnx.helper.set_model_props(model, {INT8: "yes"} if self.int8 else {})
        return model


class _MadeAndRun(nn.Module):
    """The module is made during the trace, which so records how its weights follow from the sources'."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self._part, self.held = part, nn.ModuleList(one for one in part.sources if isinstance(one, nn.Module))
        for name, tensor in (entry for one in part.sources if isinstance(one, Mapping) for entry in one.items()):
            self.register_buffer(name.replace(".", "/"), tensor)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self._part.make(*self._part.sources)(*inputs)
