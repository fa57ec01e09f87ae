"""One decoded frame. Only the part that is asked for is converted, and only what is edited is changed."""

from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Patch
from mvhoi.media.colour import Colour
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import push_pull, resize, times, to_bytes
from mvhoi.vision.masks import grow


def planes_of(frame: av.VideoFrame) -> list[Array]:
    """Views of a planar frame's samples."""
    kind = np.dtype(np.uint8 if frame.format.components[0].bits <= 8 else "<u2")
    return [
        np.frombuffer(plane, kind).reshape(plane.height, -1)[:, : plane.width]  # type: ignore[call-overload]
        for plane in frame.planes
    ]


@dataclass(frozen=True, eq=False)
class Frame:
    index: int
    stored: av.VideoFrame  # upright and planar, in the video's own samples
    size: tuple[int, int]  # displayed width and height
    colour: Colour

    @property
    def whole(self) -> Box:
        return Box(0, 0, *self.size)

    def _cover(self, plane: Array) -> Box:
        """The displayed box that a plane spans. At an odd size, the last chroma sample overhangs the picture."""
        stored = self.stored.width, self.stored.height
        spans = [
            shown * Fraction(count * round(full / count), full)
            for shown, count, full in zip(self.size, plane.shape[::-1], stored, strict=True)
        ]
        return Box(0, 0, *map(float, spans))

    def read(self, box: Box, size: int | tuple[int, int]) -> Array:
        """A box of the picture at some size, as float32 sRGB in 0..1."""
        planes = planes_of(self.stored)[:3]
        samples = [recrop(plane, self._cover(plane), box, size, cubic=i == 0) for i, plane in enumerate(planes)]
        return self.colour.to_picture(cv2.merge(samples))

    def window(self, box: Box) -> Array:
        return to_bytes(self.read(box, WINDOW))

    def picture(self) -> Array:
        """The whole frame as uint8."""
        return to_bytes(self.read(self.whole, self.size))

    def thumbnail(self) -> Array:
        return resize(to_bytes(self.read(self.whole, 64)), 32)

    def edited(self, patch: Patch) -> av.VideoFrame:
        """The stored frame with a patch. Every sample that it does not touch stays as it was.

        `before` lacks fine colour and burnt-out detail, so subtracting it would leave a ghost of the old print.
        """
        kept = times(self.colour.to_samples(patch.before), 1 - patch.replaced)
        added = cv2.split(self.colour.to_samples(patch.after) - kept)
        self.stored.make_writable()  # The decoder still predicts later frames from this one.
        planes = planes_of(self.stored)
        if len(planes) > len(added):
            added = (*added, self._added_alpha(planes[-1], patch))
        corners = np.array(
            [[patch.box.x, patch.box.y], [patch.box.x + patch.box.width, patch.box.y + patch.box.height]]
        )
        for plane, its_added in zip(planes, added, strict=True):
            cover = self._cover(plane)
            step = np.array([cover.width, cover.height]) / plane.shape[::-1]
            low, high = np.floor(corners[0] / step).astype(int), np.ceil(corners[1] / step).astype(int)
            samples = plane[low[1] : high[1], low[0] : high[0]]
            box = Box(*(low * step), *(samples.shape[::-1] * step))
            finer = tuple((samples.shape[::-1] * np.ceil(step).astype(int)).tolist())
            new, gone = (
                cv2.resize(
                    recrop(each, patch.box, box, finer, outside=0), samples.shape[::-1], interpolation=cv2.INTER_AREA
                )
                for each in (its_added, patch.replaced)
            )
            samples[:] = np.clip(np.rint(samples * (1 - gone) + new), 0, 2**self.colour.bits - 1)
        return self.stored

    def _added_alpha(self, plane: Array, patch: Patch) -> Array:
        """The product covers what is behind it, and where the old object was is as opaque as its surroundings."""
        opaque = 2**self.colour.bits - 1
        alpha = recrop(plane, self._cover(plane), patch.box, patch.replaced.shape[::-1]).astype(np.float32)
        if patch.product is None or alpha.min() == opaque or patch.replaced.all():
            return alpha * patch.replaced
        cover = patch.product[..., 3] / np.float32(255)
        return opaque * cover + push_pull(alpha, patch.replaced == 0) * np.maximum(patch.replaced - cover, 0)

    def reach_of(self, patch: Patch) -> Array:
        """(H, W) bool: the pixels that a patch changes, and those that share chroma samples with them."""
        reach = np.zeros(self.size[::-1], bool)
        x, y = int(patch.box.x), int(patch.box.y)
        changed = (patch.after != patch.before).any(-1) | (patch.replaced > 0)
        reach[y : y + changed.shape[0], x : x + changed.shape[1]] = changed
        return grow(reach, 6)
