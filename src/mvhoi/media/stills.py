"""A folder of numbered pictures as a video. They are read where they lie, so no copy can be left behind."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from PIL import ImageOps

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.colour import FULL
from mvhoi.media.files import pictures_in
from mvhoi.media.limits import MAX_FRAME_PIXELS, MAX_SECONDS
from mvhoi.media.photos import in_srgb, open_picture

RATE = Fraction(25)


def _read(path: Path, size: tuple[int, int] | None = None) -> Array:
    """uint8 RGBA."""
    with open_picture(path) as opened:
        if opened.width * opened.height > MAX_FRAME_PIXELS:
            raise InputError(f"{path} is too large ({opened.width}x{opened.height}) for a video's frame")
        picture = in_srgb(ImageOps.exif_transpose(opened), None)
    if size and picture.size != size:
        raise InputError(f"{path} is not of the same size as the folder's first picture")
    return np.asarray(picture)


@dataclass(frozen=True)
class Stills:
    paths: list[Path]
    size: tuple[int, int]
    alpha: bool

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Decode every picture once, to find damage before any work is done."""
        paths, most = pictures_in(folder), int(MAX_SECONDS * RATE)
        if not 0 < len(paths) <= most:
            raise InputError(f"{folder} holds {len(paths)} pictures; a video needs 1 to {most:,}")
        height, width, _ = _read(paths[0]).shape
        least_alpha = min(_read(path, (width, height))[..., 3].min() for path in paths)
        return cls(paths, (width, height), bool(least_alpha < 255))

    def frames(self, start: int) -> Iterator[av.VideoFrame]:
        for path in self.paths[start:]:
            picture = _read(path, self.size)
            frame = av.VideoFrame.from_ndarray(*((picture, "gbrap") if self.alpha else (picture[..., :3], "gbrp")))
            frame.color_range = FULL
            yield frame
