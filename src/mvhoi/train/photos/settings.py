"""The settings of `mvhoi train photos`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from mvhoi.train.config import LoopSettings


class PhotosSettings(LoopSettings, frozen=True):
    network: Literal["matte", "form"]
    start: str | None = None  # "shipped", or a checkpoint; by default the matte starts from the perception head
    fresh: int = Field(ge=1)  # examples that are generated for each step
    examples: int = Field(ge=1)  # how many of the latest are kept on the device to draw from
    scans: Path | None = None  # a folder of GLB files
    photos: Path | None = None  # a folder of pictures without people, for walls and tables
