"""The number format in which the transformer runs."""

import torch

AMPERE = 8, 0  # Compute capability. Before it, bfloat16 attention has only the dense kernel: 10 GB a tensor.


def precision(device: torch.device) -> torch.dtype:
    if device.type != "cuda":
        return torch.float32  # Some CPUs crawl on bfloat16.
    return torch.bfloat16 if torch.cuda.get_device_capability(device) >= AMPERE else torch.float16
