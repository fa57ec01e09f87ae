"""Reading the user's mask of the object: one picture, a folder of pictures, or a video."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ImageOps

from mvhoi.errors import InputError
from mvhoi.media.clip import Clip
from mvhoi.media.files import PICTURE_SUFFIXES, pictures_in
from mvhoi.media.frame import Frame, planes_of
from mvhoi.media.photos import open_picture
from mvhoi.types import Array


def _marked(colour: Array, alpha: Array | None, noise: int) -> Array:
    """The object is what is opaque or, where all is opaque, what is at least half as bright as the brightest."""
    if alpha is not None and alpha.min() < alpha.max() / 2:
        return alpha > alpha.max() / 2
    level = colour.max(-1) if colour.ndim == 3 else colour
    return level > max(level.max() / 2, noise)


def _from_picture(path: Path) -> Array:
    with open_picture(path) as opened:
        noise = 24 * (opened.format == "JPEG")
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith(("I", "F")):
            return _marked(np.asarray(image), None, 0)
        pixels = np.asarray(image.convert("RGBA"))
    return _marked(pixels[..., :3], pixels[..., 3], noise)


def _from_frame(frame: Frame) -> Array:
    planes = planes_of(frame.stored)
    picture = frame.picture()
    # An empty frame of a lossy video is not quite black; a lossless one may mark its object with 1.
    return _marked(picture, planes[3] if len(planes) > 3 else None, 24 * (picture.max() > 1))


class Masks:
    """Boolean masks that span the whole picture, at a size of their own: one, or one for each frame."""

    def __init__(self, path: Path, clip: Clip) -> None:
        self._source: Clip | list[Path]
        if path.is_dir():
            self._source = pictures_in(path)
        else:
            self._source = [path] if path.suffix.lower() in PICTURE_SUFFIXES else Clip.open(path)
        self.path, self._size = path, clip.size
        if len(self._source) not in (1, len(clip)):
            raise InputError(f"the mask {path} has {len(self._source)} frames and the video has {len(clip)}")
        self.every_frame = len(self._source) == len(clip)
        if isinstance(self._source, Clip):
            self._check_size(*self._source.size)
        else:
            for file in self._source:
                self._check_size(*_from_picture(file).shape[::-1])

    def _check_size(self, width: int, height: int) -> None:
        if abs(np.log(width / height * self._size[1] / self._size[0])) > 0.02:
            raise InputError(
                f"the mask {self.path} is {width}x{height}, which does not fit a {self._size[0]}x{self._size[1]} video"
            )

    def read(self, start: int = 0, backwards: bool = False) -> Iterator[Array]:
        if isinstance(self._source, Clip):
            return map(_from_frame, self._source.frames_backwards(start) if backwards else self._source.frames(start))
        return map(_from_picture, self._source[start :: -1 if backwards else 1])
