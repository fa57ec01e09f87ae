"""The settings of `mvhoi train retouch`."""

from pathlib import Path

from pydantic import Field

from mvhoi.train.config import LoopSettings


class RetouchSettings(LoopSettings, frozen=True):
    start: str = "random"  # or "shipped", or a checkpoint
    fresh: int = Field(ge=1)  # stills that are generated for each step
    examples: int = Field(ge=1)  # how many of the latest are kept on the device to draw from, at 1 MB each
    scans: Path | None = None  # a folder of GLB files
    photos: Path | None = None  # a folder of pictures without people, for walls and tables
    adversarial: float = Field(0.05, ge=0)  # the weight of the critic's opinion, which sharpens what is made up
