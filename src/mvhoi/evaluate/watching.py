"""Finding the held object in a video that any method made, and noting how it looks and moves."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mvhoi.core.types import ANCHOR_STRIDE, WINDOW, Array, Box, Cutout, Track
from mvhoi.evaluate.metrics.movement import flicker, object_step
from mvhoi.evaluate.metrics.networks import SIDE, Features, cosines
from mvhoi.evaluate.region import Region
from mvhoi.media.frame import Frame
from mvhoi.models.sam import Sam
from mvhoi.models.segmentation.prompted import select_by_clicks
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.scene.tracking.prompts import Prompt
from mvhoi.scene.tracking.segmenter import Segmenter
from mvhoi.vision.crops import recrop, tight_on_white
from mvhoi.vision.image import resize
from mvhoi.vision.masks import bounds, grow


@dataclass(eq=False)
class Watched:
    """All by frame, for every fourth in which the source shows its object."""

    crops: dict[int, Array | None] = field(default_factory=dict)  # the object on white, or None if there is none
    steps: dict[int, Array] = field(default_factory=dict)  # from four frames before: shift (2,) and turn (3,)
    flicker: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Watcher:
    sam: Sam
    track: Track
    dino: Features
    photos: Array | None  # DINOv2's features of the product's

    def _found(self, frame: Frame, region: Region) -> Prompt | None:
        """A product may be shorter than the old object, so several places are tried, and the likest is taken."""
        (centre, size), found = bounds(region.old), list[tuple[Array, Box, Cutout]]()
        inside = np.argwhere(grow(region.old, -0.1 * size.min()))[:, ::-1]
        for level in (0, 0.25, -0.25)[: 1 if self.photos is None else 3] if len(inside) else ():
            point = inside[np.linalg.norm(inside - centre - (0, level * size[1]), axis=1).argmin()]
            click = region.box.from_crop(point)[None]
            if any(mask[point[1], point[0]] for mask, *_ in found):
                continue
            if one := select_by_clicks(self.sam, frame, click, (region.box.width / max(frame.size),)):
                mask = recrop(one.mask.astype(np.float32), one.view.box, region.box, WINDOW, outside=0) > 0.5
                found.append((mask, one.view.box, Cutout(one.view.picture, one.mask)))
        if not found:
            return None
        crops, best = np.stack([tight_on_white(cutout, SIDE)[..., :3] for *_, cutout in found]), 0
        if self.photos is not None:
            best = int(cosines(self.dino(crops), self.photos).max(1).argmax())
        _, box, cutout = found[best]
        return Prompt(mask=recrop(cutout.mask.astype(np.float32), box, frame.whole, frame.size, outside=0) > 0.5)

    def _mask(self, segmenter: Segmenter, frame: Frame, region: Region) -> Array | None:
        if not segmenter.size:
            if (prompt := self._found(frame, region)) is None:
                return None
            segmenter.prompted(frame, prompt)
        tracked = segmenter.segment(TrackedFrame.of(frame, region.box))
        return tracked.mask if tracked and tracked.mask.any() else None

    def watch(self, frames: Iterable[Frame], is_source: bool = False) -> Watched:
        segmenter, watched, recent = Segmenter(self.sam), Watched(), deque[Frame](maxlen=ANCHOR_STRIDE + 1)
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
            watched.crops[frame.index] = tight_on_white(cutout, SIDE)[..., :3] if cutout else None
            if earlier and mask is not None:
                pictures, last = (
                    [resize(one.window(region.box), HALF) for one in recent],
                    resize(mask.astype(np.float32), HALF) > 0.5,
                )
                first = recrop(earlier[0].astype(np.float32), earlier[1], region.box, HALF, outside=0) > 0.5
                if first.any() and last.any():
                    step = object_step(pictures, first, last)
                    step[:2] *= region.box.width / HALF / self.track.poses.scale[frame.index]
                    watched.steps[frame.index] = step
                    near = grow(last | (resize(region.old.astype(np.float32), HALF) > 0.5), 8)
                    watched.flicker[frame.index] = flicker(pictures[-3], pictures[-2], pictures[-1], near)
            earlier = None if mask is None else (mask, region.box)
        return watched
