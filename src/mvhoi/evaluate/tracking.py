"""Segmenting the held object in any method's result, and recording its crops and its motion."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mvhoi.core.types import ANCHOR_STRIDE, Array, Box, Cutout, Track
from mvhoi.evaluate.metrics.movement import flicker, object_step
from mvhoi.evaluate.metrics.networks import SIDE
from mvhoi.evaluate.photos import ProductPhotos
from mvhoi.evaluate.region import Region
from mvhoi.media.frame import Frame
from mvhoi.models.perception.view import Perception
from mvhoi.models.segmentation.proposals import NO_POINTS, Points, Selection
from mvhoi.models.segmentation.selection import refusal, select_by_points
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.scene.tracking.segmenter import Segmenter
from mvhoi.vision.crops import recrop, tight_on_white
from mvhoi.vision.image import resize
from mvhoi.vision.masks import bounds, grow

CLICK_LEVELS = 0, 0.25, -0.25  # Below the old object's centre, as shares of its height.
CLICK_INSET = 0.1  # Of its shorter side; clicks keep this far inside its mask.
FLICKER_REACH = 8  # Pixels at HALF size round both objects, so that flicker at their edges counts.


@dataclass(eq=False)
class Observations:
    """All by frame, for every fourth in which the source shows its object."""

    crops: dict[int, Array | None] = field(default_factory=dict)  # the object on white, or None if there is none
    steps: dict[int, Array] = field(default_factory=dict)  # from four frames before: shift (2,) and rotation (3,)
    flicker: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ResultTracker:
    perception: Perception
    track: Track
    photos: ProductPhotos | None  # if the case has any

    def _selection(self, frame: Frame, region: Region) -> Selection | None:
        """The new product. It may be shorter than the old object, so the click likest the photos wins."""
        (centre, size), found = bounds(region.old), list[Selection]()
        inside = np.argwhere(grow(region.old, -CLICK_INSET * size.min()))[:, ::-1]
        for level in (CLICK_LEVELS if self.photos else CLICK_LEVELS[:1]) if len(inside) else ():
            point = inside[np.linalg.norm(inside - centre - (0, level * size[1]), axis=1).argmin()]
            click = region.box.from_crop(point)[None]
            if not any(one.covers(click).any() for one in found):
                one = select_by_points(self.perception, frame, Points(click, NO_POINTS))
                found += [one] if one and not refusal(one) else []
        if not found:
            return None
        return found[self.photos.likest([Cutout(one.view.picture, one.mask) for one in found]) if self.photos else 0]

    def _mask(self, segmenter: Segmenter, frame: Frame, region: Region) -> Array | None:
        if not segmenter.size:
            if (found := self._selection(frame, region)) is None:
                return None
            segmenter.prompted(frame, found)
        tracked = segmenter.segment(TrackedFrame.of(frame, region.box), near=region.old)
        return tracked.mask if tracked and tracked.mask.any() else None

    def observe(self, frames: Iterable[Frame], is_source: bool = False) -> Observations:
        segmenter, observed, recent = Segmenter(self.perception), Observations(), deque[Frame](maxlen=ANCHOR_STRIDE + 1)
        earlier: tuple[Array, Box] | None = None
        for frame in frames:
            recent.append(frame)
            if frame.index % ANCHOR_STRIDE:
                continue
            if not self.track.seen[frame.index]:
                earlier = None
                continue
            region = Region(self.track, frame.index)
            mask = (region.old if region.old.any() else None) if is_source else self._mask(segmenter, frame, region)
            cutout = None if mask is None else Cutout(frame.window(region.box), mask)
            observed.crops[frame.index] = tight_on_white(cutout, SIDE)[..., :3] if cutout else None
            if earlier and mask is not None:
                pictures, last = (
                    [resize(one.window(region.box), HALF) for one in recent],
                    resize(mask.astype(np.float32), HALF) > 0.5,
                )
                first = recrop(earlier[0].astype(np.float32), earlier[1], region.box, HALF, outside=0) > 0.5
                if first.any() and last.any():
                    step = object_step(pictures, first, last)
                    step[:2] *= region.box.width / HALF / self.track.poses.scale[frame.index]
                    observed.steps[frame.index] = step
                    near = grow(last | (resize(region.old.astype(np.float32), HALF) > 0.5), FLICKER_REACH)
                    observed.flicker[frame.index] = flicker(pictures[-3], pictures[-2], pictures[-1], near)
            earlier = None if mask is None else (mask, region.box)
        return observed
