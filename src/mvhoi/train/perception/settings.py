"""The settings of `mvhoi train perception`."""

from pathlib import Path

from pydantic import Field

from mvhoi.train.config import LoopSettings


class PerceptionSettings(LoopSettings, frozen=True):
    start: str = "random"  # or "shipped", or a checkpoint
    examples: int = Field(ge=1)  # generated stills, each of which is drawn many times
    cache: Path | None = None  # where they are kept, at about 1 MB each; by default in the run's folder
    scans: Path | None = None  # a folder of GLB files, which a fifth of the stills hold
    photos: Path | None = None  # a folder of pictures without people, for walls and tables

    surface: float = Field(0.5, ge=0)  # the weight of normals and depth, beside that of the classes
    joints: float = Field(0.3, ge=0)
