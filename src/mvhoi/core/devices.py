"""Where networks run."""

import os
import warnings
from collections.abc import Callable
from ctypes.util import find_library

from mvhoi.core.errors import InputError, first_line


def pick_device(name: str | None, note: Callable[[str], object] = warnings.warn) -> str:
    """The named device, or else a CUDA GPU if there is one that works. `note` is told of one that does not."""
    # PyTorch takes seconds to import, and the default swap on a CPU does without it.
    if name == "cpu" or (name is None and not find_library("nvcuda" if os.name == "nt" else "cuda")):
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
