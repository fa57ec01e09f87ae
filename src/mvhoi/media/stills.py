"""A sequence of pictures as a video. They are read where they lie, so no copy can be left behind."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Self

import av
import numpy as np
from PIL import ImageOps

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media import exr, png_tiff
from mvhoi.media.colour import LINEAR, are_primaries
from mvhoi.media.frame import stored_frame
from mvhoi.media.limits import MAX_FRAMES, MAX_SECONDS, check_frame_size
from mvhoi.media.metadata import Metadata
from mvhoi.media.patterns import is_sequence, numbered_frames
from mvhoi.media.photos import in_srgb, open_picture
from mvhoi.media.quiet import quiet_failure

USUAL_RATE = Fraction(25)
DEPTHS = {"uint8": "8-bit", "uint16": "16-bit", "float16": "half", "float32": "float"}


def _read(path: Path, thorough: bool = False) -> Array:
    """RGB or RGBA. Pictures of 8 bits are brought to sRGB, and deeper ones keep their samples."""
    if exr.is_exr(path):
        return exr.read(path)
    with open_picture(path) as image:
        check_frame_size(path, image.size)
        if image.mode == "F":
            raise InputError(f"{path} holds floating-point samples; save it as an EXR")
        if thorough:
            image.load()  # OpenCV and FFmpeg pass over some damage.
        if png_tiff.is_deep(image, path):
            return png_tiff.read_deep(image, path)
        return np.asarray(in_srgb(ImageOps.exif_transpose(image), None))


def _checked(path: Path) -> Array:
    with quiet_failure():
        return _read(path, thorough=True)


def _check_like(path: Path, pixels: Array, size: tuple[int, int], depth: np.dtype) -> None:
    height, width = pixels.shape[:2]
    if (width, height) != size:
        raise InputError(f"{path} is {width}x{height}, and the sequence's first picture is {size[0]}x{size[1]}")
    if pixels.dtype != depth:
        raise InputError(
            f"{path} is {DEPTHS[pixels.dtype.name]}, and the sequence's first picture is {DEPTHS[depth.name]}"
        )


def _has_alpha(pixels: Array) -> bool:
    """An EXR keeps its channels, and other pictures an alpha that hides something."""
    return pixels.shape[2] == 4 and (pixels.dtype.kind == "f" or pixels[..., 3].min() < np.iinfo(pixels.dtype).max)


@dataclass(frozen=True)
class Stills:
    paths: list[Path]
    numbers: list[int]
    size: tuple[int, int]  # as stored
    depth: np.dtype
    alpha: bool
    metadata: Metadata  # the first picture's, as are the rest
    rate: Fraction | None = None
    pixel_aspect: Fraction = Fraction(1)
    chromaticities: tuple[float, ...] = ()
    notes: list[str] = field(default_factory=list)

    @classmethod
    def open(cls, sequence: Path) -> Self:
        """Decode every picture once, to find damage before any work is done. A file is a sequence of one."""
        frames = numbered_frames(sequence) if is_sequence(sequence) else {0: sequence}
        paths = list(frames.values())
        first = _checked(paths[0])
        header = exr.Header.of(paths[0]) if exr.is_exr(paths[0]) else None
        if len(paths) > (most := min(int(MAX_SECONDS * ((header and header.rate) or USUAL_RATE)), MAX_FRAMES)):
            raise InputError(f"{sequence} holds {len(paths):,} pictures; the limit is {most:,}")
        size, alpha = (first.shape[1], first.shape[0]), _has_alpha(first)
        for path in paths[1:]:
            _check_like(path, pixels := _checked(path), size, first.dtype)
            alpha = alpha or _has_alpha(pixels)
        stills = partial(cls, paths, list(frames), size, first.dtype, bool(alpha))
        if header is None:
            with quiet_failure(), open_picture(paths[0]) as image:
                image.load()
                profile = image.info.get("icc_profile") if first.dtype == np.uint16 and "RGB" in image.mode else None
                return stills(Metadata(png_tiff.tags_of(image), profile=profile or b""))
        if header.chromaticities and not are_primaries(header.chromaticities):
            raise InputError(f"{paths[0]} states chromaticities that no colours have")
        notes = [f"{sequence} is read without its {', '.join(header.unread)}"] * bool(header.unread)
        return stills(Metadata(header.tags), header.rate, header.pixel_aspect, header.chromaticities, notes)

    def frames(self, start: int) -> Iterator[av.VideoFrame]:
        linear = self.depth.kind == "f"
        for path in self.paths[start:]:
            _check_like(path, pixels := _read(path), self.size, self.depth)
            if self.alpha and pixels.shape[2] == 3:
                opaque = 1 if linear else np.iinfo(self.depth).max
                pixels = np.pad(pixels, ((0, 0), (0, 0), (0, 1)), constant_values=opaque)
            frame = stored_frame(pixels[..., : 3 + self.alpha].astype(np.float32 if linear else self.depth, copy=False))
            if linear:
                frame.color_trc = LINEAR
            yield frame
