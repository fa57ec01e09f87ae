"""Whole frames as RGB, in the colours and the depth of the pictures or the passes that are written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np

from mvhoi.core.types import Array, Patch
from mvhoi.media import exr, png_tiff
from mvhoi.media.clip import Clip
from mvhoi.media.colour import BT709, Colour
from mvhoi.media.frame import BRIGHTEST, Frame, bounded, stored_frame
from mvhoi.media.marks import sealed
from mvhoi.media.patterns import Pattern
from mvhoi.media.writer import aligned_writer, container_for
from mvhoi.vision.image import times

# Takes a frame's index and its values, in any thread. What it returns must be called in the frames' order.
Encode = Callable[[int, Array], Callable[[], object]]
HALF_BITS = 10  # The deepest whole-number samples that half keeps apart.


@dataclass(frozen=True)
class Pixels:
    """EXR is linear, and PNG and TIFF are sRGB. A video has the clip's own colours, unless those are linear."""

    source: Colour
    depth: np.dtype
    converted: bool

    @classmethod
    def of(cls, clip: Clip, path: Path) -> Self:
        colour = clip.frame(0).colour
        if exr.is_exr(path):
            depth = np.dtype(np.float16 if colour.bits <= HALF_BITS else np.float32)
            return cls(colour, clip.stills.depth if clip.stills and colour.is_linear else depth, not colour.is_linear)
        depth = np.dtype(np.uint8 if colour.bits <= 8 and path.suffix.lower() != ".mov" else np.uint16)
        return cls(colour, depth, not colour.is_srgb if Pattern.of(path) else colour.is_linear)

    @property
    def linear(self) -> bool:
        return self.depth.kind == "f"

    def values(self, frame: Frame, patch: Patch | None) -> Array:
        """Float32 RGB or RGBA. Alpha is premultiplied in linear light, as EXR has it, and straight otherwise."""
        signal = frame.signal(patch)
        if not self.converted:
            return signal
        colour, alpha = np.ascontiguousarray(signal[..., :3]), bounded(signal[..., 3:])
        if self.linear:
            colour = self.source.light(colour)
            return np.dstack([times(colour, alpha[..., 0]), alpha]) if alpha.size else colour
        if self.source.is_linear:
            colour = bounded(colour, BRIGHTEST) / (np.where(alpha > 0, alpha, 1) if alpha.size else 1)
        return np.dstack([self.source.shown(colour), alpha])

    def rounded(self, values: Array) -> Array:
        if self.linear:
            return values.astype(self.depth)
        return np.rint(values.clip(0, 1) * np.float32(np.iinfo(self.depth).max)).astype(self.depth)

    def frame(self, values: Array) -> av.VideoFrame:
        """For a video."""
        frame = stored_frame(self.rounded(values))
        frame.color_primaries = BT709 if self.converted else self.source.primaries
        frame.color_trc = BT709 if self.converted else self.source.transfer
        return frame

    def stored(self, frame: Frame, patch: Patch | None) -> av.VideoFrame:
        """For the edited video, in the clip's own samples if a video can hold them."""
        if self.converted:
            return self.frame(self.values(frame, patch))
        return frame.edited(patch) if patch else frame.stored


def _picture(clip: Clip, pixels: Pixels, pattern: Pattern, index: int, values: Array) -> Callable[[], object]:
    number, samples, metadata, aspect = clip.numbers[index], pixels.rounded(values), clip.metadata, clip.pixel_aspect
    seal = partial(sealed, source_type=metadata.source_type, number=number)
    if pixels.linear:
        kept: exr.Attributes = {} if clip.stills else {"framesPerSecond": clip.rate}
        if clip.stills and pixels.source.is_linear:
            kept = exr.Header.of(clip.stills.paths[index]).travelling
        data = seal(partial(exr.encoded, samples, metadata.tags, aspect, kept))
    elif pattern.tail.lower().endswith(".png"):
        data = seal(partial(png_tiff.png, samples, metadata, aspect), stored=png_tiff.xmp_chunk)
    else:
        data = seal(partial(png_tiff.tiff, samples, metadata, aspect))
    return partial(pattern.frame(number).write_bytes, data)


@contextmanager
def pixel_writer(clip: Clip, pixels: Pixels, path: Path) -> Iterator[Encode]:
    """Write grey, RGB or RGBA frames that lie exactly over the clip's, to a pattern, a .mov or a .mkv."""
    if pattern := Pattern.of(path):
        yield partial(_picture, clip, pixels, pattern)
        return
    container = container_for(path)

    def frame(values: Array) -> av.VideoFrame:
        if container == "mov" and values.ndim == 2:  # ProRes has no grey, and full colour only beside an alpha.
            values = cv2.merge([values] * 3)
        elif container == "mov" and values.shape[2] == 3:
            values = cv2.cvtColor(values, cv2.COLOR_RGB2RGBA)
        return pixels.frame(values)

    with aligned_writer(clip, path, container, clip.pixel_aspect) as append:
        yield lambda _, values: partial(append, frame(values))
