"""The settings of `mvhoi train video`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from mvhoi.render.wan.options import DEFAULT_MODEL
from mvhoi.train.config import LoopSettings


class VideoSettings(LoopSettings, frozen=True):
    samples: Path  # a folder from `mvhoi prepare`
    model: str = DEFAULT_MODEL
    learn: Literal["lora", "context", "all"] = "lora"  # a LoRA on the context branch, that whole branch, or everything
    rank: int = Field(32, ge=1)
    proxy: Literal["degraded", "clean", "none"] = "degraded"  # what stands in for the anchors
    eta: float = Field(1, ge=0)  # Eq. 7's; 0 turns the weighting off
    shift: float = Field(3, gt=0)  # how far the noise levels lean towards the high ones
    text: str | None = None  # the prompt of every sample; by default the model's
    gradient_checkpointing: bool = True
