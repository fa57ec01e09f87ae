"""The settings of `mvhoi train mdop`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from mvhoi.models.mdop.config import MAX_REFERENCES, PRESETS
from mvhoi.train.config import LoopSettings


class MdopSettings(LoopSettings, frozen=True):
    preset: str  # the network's size
    start: str = "random"  # or "shipped", an MDOP checkpoint, or DINOv2 or Depth Anything 3 by path or hub name
    motion_encoder: str | None = None  # or "random"; by default the starting checkpoint's, or the shipped one
    optimiser: Literal["adamw", "muon"] = "adamw"
    learn: list[Literal["mdop", "motion"]] = Field(["mdop"], min_length=1)

    generated: float = Field(1, ge=0)  # the weight of generated objects among the data
    meshes: Path | None = None  # a folder of textured meshes, of weight 1
    clips: Path | None = None  # a table in the authors' layout, of weight 1
    designs: int = Field(4000, ge=1)  # of generated objects, each varied anew whenever it is drawn
    studio: float = Field(0, ge=0, le=1)  # the share of those that are the studio's tools, toys, shoes and glass
    scans: Path | None = None  # a folder of GLB files, which some of the studio's are
    tumbled: float = Field(0.15, ge=0, le=1)  # the share of motions that begin far from upright
    references: tuple[int, int] = (1, MAX_REFERENCES)  # the least and the most photos; half of all batches have four
    rollout: int = Field(4, ge=1)  # anchors in each sample, each predicted from the one before in one update

    l2: float = Field(8, ge=0)  # Eq. 5's three weights
    lpips: float = Field(0.3, ge=0)
    ssim: float = Field(0.3, ge=0)
    alpha: float = Field(0.3, ge=0)  # the weights of the extra heads' losses
    coordinates: float = Field(1, ge=0)
    views: float = Field(0.1, ge=0)  # the weight of a loss that points Eq. 3's weights at the nearest photo

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}")
        if not 0 <= self.references[0] <= self.references[1] <= MAX_REFERENCES:
            raise ValueError(f"references must be two rising numbers from 0 to {MAX_REFERENCES}")
        if not (self.generated or self.meshes or self.clips):
            raise ValueError("there is no data; set generated, meshes or clips")
        if "motion" in self.learn and PRESETS[self.preset].form != "light":
            raise ValueError("DisMo stays frozen, so only the light presets can learn motion")
        if self.motion_encoder == "random" and "motion" not in self.learn:
            raise ValueError('a random motion encoder must be trained; add "motion" to learn')
        if self.fsdp:
            raise ValueError("fsdp is for the video model; MDOP fits on one GPU")
        if "mdop" not in self.learn and self.clips:
            raise ValueError("clips hold no known rotations, so they cannot teach the motion encoder alone")
        return self
