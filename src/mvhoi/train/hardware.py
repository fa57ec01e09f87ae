"""What a training process takes of its machine."""

import os
from collections.abc import Callable

import cv2
import torch

from mvhoi.core.devices import pick_device
from mvhoi.render.wan.precision import precision
from mvhoi.train.config import LoopSettings

MOST_WORKERS = 32  # Each is a process with its own copy of PyTorch in memory.


def training_device(note: Callable[[str], None]) -> torch.device:
    """A lone process falls back to the CPU if its GPU is unusable. One of several is refused, since all must agree."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and torch.cuda.is_available():
        own = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        return torch.device(pick_device(f"cuda:{own}", note))
    return torch.device(pick_device(None, note))


def trains_in_bf16(settings: LoopSettings, device: torch.device) -> bool:
    """Otherwise it is float32, since gradients underflow in float16."""
    return settings.precision == "bf16" and precision(device) == torch.bfloat16


def default_workers(device: torch.device) -> int:
    """This process's share of the cores that the job's affinity and quota allow, less one for itself."""
    if device.type == "cpu":
        return 0
    share = cv2.getNumberOfCPUs() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(share - 1, 1), MOST_WORKERS)


def has_bf16(device: torch.device) -> bool:
    return torch.cpu._is_avx512_bf16_supported() if device.type == "cpu" else torch.cuda.is_bf16_supported(False)
