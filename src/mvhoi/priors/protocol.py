"""What a prior is given, and what it must give."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from mvhoi.core.edits import Edits
from mvhoi.core.errors import InputError
from mvhoi.core.parsing import parse_height
from mvhoi.core.progress import Progress
from mvhoi.core.types import Anchor, Product, TargetPoses, Track
from mvhoi.media.clip import Clip
from mvhoi.priors.states import States


@dataclass(frozen=True)
class Adjustments:
    turn: float = 0  # degrees about the product's own axis; positive moves its front to the viewer's right
    scale: float = 1
    offset: tuple[float, float] = (0, 0)  # pixels right and down, in the frame where the object was pointed out
    height: float | None = None  # the product's real one, in metres

    def __post_init__(self) -> None:
        if np.shape(self.offset) != (2,) or not np.isfinite([self.turn, *self.offset]).all():
            raise InputError("--turn must be a number of degrees, and --offset two numbers, X,Y")
        if not 0.1 <= self.scale <= 5:
            raise InputError(f"--scale must be from 0.1 to 5, not {self.scale:g}")
        parse_height(self.height)


@dataclass(frozen=True, eq=False)
class SwapJob:
    """The inputs of one swap."""

    clip: Clip
    track: Track
    product: Product
    adjustments: Adjustments
    progress: Progress
    edits: Edits = field(default_factory=Edits)  # Their keyframes are laid over the prior's poses afterwards.


class Prior(Protocol):
    """Says how the new product lies in each frame."""

    def poses(self, job: SwapJob) -> TargetPoses:
        """One pose for each of the clip's frames. Those in which the old object is not seen are not used."""

    def anchors(
        self, job: SwapJob, target: TargetPoses, frames: range, state: Anchor | None, side: int
    ) -> list[Anchor]:
        """For a video model, an anchor with view weights for each of some frames. By default the product is drawn.

        `state` is the first frame's anchor, where the segment before has generated it. `side` is a size that serves.
        """
        states = States(job.product)
        rotations, weights = target.poses.rotation[frames], target.photo_weights[frames]
        return [
            Anchor(states.drawn(rotation, side), rotation, its)
            for rotation, its in zip(rotations, weights, strict=True)
        ]
