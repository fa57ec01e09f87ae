"""One decoded frame. Only the part that is asked for is converted, and only what is edited is changed."""

from dataclasses import dataclass, replace
from fractions import Fraction

import av
import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Patch
from mvhoi.media.colour import FLOAT_BITS, FULL, Colour
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import push_pull, ramp, resize, times, to_bytes
from mvhoi.vision.masks import grow

BRIGHTEST = 65504  # Linear light: the most that an EXR's half holds.
NEARLY_WHITE = 0.8  # Linear light, from which a fill comes to stand for light above 1.


def planes_of(frame: av.VideoFrame) -> list[Array]:
    """Views of a planar frame's samples."""
    size = -(-frame.format.components[0].bits // 8)
    kind = np.dtype(f"<f{size}" if frame.format.name.endswith(("f16le", "f32le")) else f"<u{size}")
    return [
        np.frombuffer(plane, kind).reshape(plane.height, -1)[:, : plane.width]  # type: ignore[call-overload]
        for plane in frame.planes
    ]


def rgb_planes(frame: av.VideoFrame) -> list[Array]:
    """Those of an RGB frame, with red first."""
    green, blue, red, *alpha = planes_of(frame)
    return [red, green, blue, *alpha]


def stored_frame(pixels: Array) -> av.VideoFrame:
    """A planar copy of grey, RGB or RGBA pixels, which are uint8, uint16 or float32."""
    pixels = np.atleast_3d(pixels)
    name = {1: "gray", 3: "gbrp", 4: "gbrap"}[pixels.shape[2]] + {1: "", 2: "16le", 4: "f32le"}[pixels.itemsize]
    frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], name)
    frame.color_range = FULL
    for channel, plane in enumerate(rgb_planes(frame) if frame.format.is_rgb else planes_of(frame)):
        plane[:] = pixels[..., channel]
    return frame


def bounded(light: Array, most: float = 1) -> Array:
    """Clipped, with 0 for what is not a number."""
    return np.fmin(np.fmax(light, 0), most)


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

    def _resampled(self, planes: list[Array], box: Box, size: int | tuple[int, int]) -> Array:
        return cv2.merge([recrop(plane, self._cover(plane), box, size, cubic=i == 0) for i, plane in enumerate(planes)])

    def read(self, box: Box, size: int | tuple[int, int]) -> Array:
        """A box of the picture at some size, as float32 sRGB in 0..1."""
        planes = planes_of(self.stored)[:3]
        planes = [*map(bounded, planes)] if self.colour.is_linear else planes
        return self.colour.to_picture(self._resampled(planes, box, size))

    def signal(self, patch: Patch | None = None) -> Array:
        """Float32 RGB or RGBA in the video's own colours, for each stored pixel. The frame itself is not edited."""
        planes, top = planes_of(self.stored), np.float32(self.colour.top)
        if self.colour.rgb:
            values = cv2.merge(rgb_planes(self.stored)) / top
        else:
            samples = self._resampled([it.astype(np.float32) for it in planes[:3]], self.whole, planes[0].shape[::-1])
            values = np.dstack([self.colour.to_signal(samples), *(alpha / top for alpha in planes[3:])])
        if patch:
            colour = replace(self.colour, rgb=True, bits=FLOAT_BITS, full_range=True)
            values = cv2.merge(rgb_planes(replace(self, stored=stored_frame(values), colour=colour).edited(patch)))
        return values if self.colour.is_linear else values.clip(0, 1)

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
        if self.colour.is_linear:
            added = [its + self._added_highlights(planes[index], its, patch) for index, its in enumerate(added)]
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
            if self.colour.is_float:
                finite = np.nan_to_num(samples, posinf=BRIGHTEST, neginf=0)
                np.copyto(samples, finite * (1 - gone) + new, where=(gone > 0) | (new != 0))
            else:
                samples[:] = np.clip(np.rint(samples * (1 - gone) + new), 0, self.colour.top)
        return self.stored

    def _added_highlights(self, plane: Array, added: Array, patch: Patch) -> Array:
        """A patch stops at white. Where it fills the old object in with white, the whites around that carry on."""
        light = recrop(bounded(plane, BRIGHTEST), self._cover(plane), patch.box, patch.replaced.shape[::-1])
        if patch.product is None or not (whites := (light > NEARLY_WHITE) & (patch.replaced == 0)).any():
            return np.zeros_like(light)
        filled = np.maximum(patch.replaced - patch.product[..., 3] / np.float32(255), 0)
        burnt_out = ramp(added / np.maximum(patch.replaced, 1e-3), NEARLY_WHITE, 1)
        return push_pull(np.maximum(light - 1, 0), whites) * filled * burnt_out

    def _added_alpha(self, plane: Array, patch: Patch) -> Array:
        """The product covers what is behind it, and where the old object was is as opaque as its surroundings."""
        opaque = self.colour.top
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
