"""The settings of `mvhoi train perception`."""

from pathlib import Path

from pydantic import Field

from mvhoi.train.config import LoopSettings


class PerceptionSettings(LoopSettings, frozen=True):
    start: str = "random"  # or "shipped", or a checkpoint
    fresh: int = Field(4, ge=1)  # stills that are generated for each step
    examples: int = Field(ge=1)  # how many of the latest are kept on the device to draw from, at 0.7 MB each
    adapt: bool = True  # train DINOv2's adapters; if not, a still's features are kept with it, in 2.7 MB
    cache: Path | None = Field(None, exclude=True)  # unused, but runs of 0.6.0 record it
    scans: Path | None = None  # a folder of GLB files, which a fifth of the stills hold
    photos: Path | None = None  # a folder of pictures without people, for walls and tables

    surface: float = Field(0.5, ge=0)  # the weight of normals and depth, beside that of the classes
    joints: float = Field(0.5, ge=0)
    box: float = Field(0.3, ge=0)
