"""Reading, checking and writing a network's tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mvhoi.core.errors import InputError
from mvhoi.models.weights import PICKLED, Source


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a PyTorch one that holds no code."""
    try:
        if path.suffix in PICKLED:  # Files from before PyTorch 1.6 are not zip archives, and cannot be mapped.
            saved: Any = torch.load(path, "cpu", weights_only=True, mmap=is_zipfile(path))
        else:
            saved = load_file(path)
        saved = next((saved[key] for key in ("model", "state_dict") if isinstance(saved.get(key), Mapping)), saved)
    except Exception as error:  # Unpickling raises errors of many kinds.
        raise InputError(f"{path} cannot be read as safetensors, or as PyTorch weights free of code") from error
    return {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}


def within(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def load_whole(network: nn.Module, tensors: Mapping[str, Tensor], source: Source) -> None:
    """Load every value of a network, or none."""
    own = network.state_dict()
    wanted, given = ({name: tuple(value.shape) for name, value in each.items()} for each in (own, tensors))
    if wrong := [name for name in sorted(wanted.keys() | given.keys()) if wanted.get(name) != given.get(name)]:
        name, others = wrong[0], f" (and {len(wrong) - 1} more differ)" * (len(wrong) > 1)
        raise InputError(
            f"{source} does not fit {type(network).__name__}: "
            f"{name} is {given.get(name, 'missing')} and should be {wanted.get(name, 'absent')}{others}"
        )
    if broken := [name for name, value in tensors.items() if not value.isfinite().all()]:
        raise InputError(f"{source} is damaged: {broken[0]} is not finite")
    network.load_state_dict({name: tensors[name].to(own[name].dtype, copy=True) for name in own}, assign=True)


def save_halved(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write safetensors in float16."""
    halved = {name: value.half() if value.is_floating_point() else value for name, value in tensors.items()}
    path.write_bytes(save({name: value.contiguous().cpu() for name, value in halved.items()}, metadata))
