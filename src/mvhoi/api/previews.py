"""Single frames of a swap, for trying corrections without writing the video."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mvhoi.api.verdict import Problem, problems_in
from mvhoi.core.edits import Edits, Keyframe
from mvhoi.core.types import Array, Product, TargetPoses, Track
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.priors.keyframes import Corrections
from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import rigid_poses
from mvhoi.render.composite import Compositor
from mvhoi.render.retouch import Retouch


class Previewer:
    """`placed` is a prior's poses, by default the rigid one's. `target` is the same with the keyframes."""

    def __init__(
        self,
        clip: Clip,
        track: Track,
        product: Product,
        adjustments: Adjustments,
        edits: Edits,
        placed: TargetPoses | None = None,
    ) -> None:
        self._clip, self._track, self._product, self._adjustments = clip, track, product, adjustments
        self._placed, self._edits = placed or rigid_poses(track, product, adjustments), edits
        self._corrections = Corrections(edits.keyframes, self._placed, track)
        self.target = self._corrections.applied(product)

    @cached_property
    def _retouch(self) -> Retouch:
        return Retouch.open(self._edits, self._clip)

    @cached_property
    def _compositor(self) -> Compositor:
        return Compositor(self._track, self._product, self.target, self._retouch)

    def edited(self, edits: Edits) -> "Previewer":
        """With other edits, and without placing the product again."""
        other = Previewer(self._clip, self._track, self._product, self._adjustments, edits, self._placed)
        if (edits.matte, edits.plate) == (self._edits.matte, self._edits.plate):
            other._retouch = replace(self._retouch, edits=edits)
        return other

    def keyframe_at(self, frame: int) -> Keyframe:
        return self._corrections.at(self._clip.checked(frame))

    def swapped(self, index: int) -> Frame:
        frame = self._clip.frame(self._clip.checked(index))
        if self._track.seen[frame.index]:
            frame.edited(self._compositor.render(frame))
        return frame

    def frames(self, indices: Sequence[int]) -> list[Array]:
        """uint8 RGB."""
        return [self.swapped(index).picture() for index in indices]

    def problems(self, span: range | None = None) -> list[Problem]:
        """`span` holds the frames that were to be swapped, by default all."""
        wanted = np.isin(np.arange(len(self._clip)), span or range(len(self._clip)))
        return problems_in(self._track, self._product, self.target, self._edits, bool(self._adjustments.height), wanted)
