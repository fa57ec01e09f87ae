"""Where networks run."""

import ctypes
import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec

from mvhoi.core.errors import InputError, first_line, how_to_install

GPU_LIBRARIES = "torch", "transformers"


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def pick_device(name: str | None, note: Callable[[str], object] = warnings.warn) -> str:
    """The named device, or else a CUDA GPU if there is one that works. `note` is told of one that does not."""
    # PyTorch takes seconds to import, and the default swap on a CPU does without it.
    if name == "cpu" or (name is None and not _has_cuda_driver()):
        return "cpu"
    if missing := [library for library in GPU_LIBRARIES if not find_spec(library)]:
        if name is not None:
            raise InputError(f"device {name!r} needs {missing[0]}; {how_to_install('gpu')}")
        note(f"the CPU is used; to use the GPU, {how_to_install('gpu')}")
        return "cpu"
    import torch

    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        # A card that is full, or too old for this build of PyTorch, is listed but fails at its first kernel.
        probe = torch.ones(1, 1, 8, 8, device=device)
        torch.nn.functional.conv2d(probe @ probe, probe).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        if name is not None:
            raise InputError(f"device {name!r} is not available here: {first_line(error)}") from error
        note(f"the GPU cannot be used ({first_line(error)}), so the CPU is used instead")
        return "cpu"
    return "cpu" if device.type == "cpu" else str(device)
