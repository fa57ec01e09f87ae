"""Reading the user's mask of the object: one picture, a folder of pictures, or a video."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ImageOps

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.clip import Clip
from mvhoi.media.files import PICTURE_SUFFIXES, pictures_in
from mvhoi.media.frame import Frame, planes_of
from mvhoi.media.patterns import Pattern
from mvhoi.media.photos import open_picture

NOISE = 24  # Of 255: how far from black, or from clear, lossy compression leaves an empty mask.
# A mask of the background covers nearly the whole frame, or most of it and nearly all of its border.
NEARLY_ALL, MOST = 0.9, 0.5
SAMPLED_FRAMES = 5  # In a few frames the object may really fill the picture.


def _marked(colour: Array, alpha: Array | None, noise: int, alpha_noise: int = 0) -> Array:
    """float32 coverage: what is opaque or, where all is opaque, what is bright."""
    if alpha is not None and (alpha.min() < alpha.max() / 2 or alpha.max() <= alpha_noise):
        level, noise = alpha, alpha_noise
    else:
        level = colour.max(-1) if colour.ndim == 3 else colour
    return (level * (level > noise) / np.float32(level.max() or 1)).astype(np.float32, copy=False)


def _from_picture(path: Path) -> Array:
    with open_picture(path) as opened:
        noise = NOISE * (opened.format == "JPEG")
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith(("I", "F")):
            return _marked(np.asarray(image), None, 0)
        pixels = np.asarray(image.convert("RGBA"))
    return _marked(pixels[..., :3], pixels[..., 3], noise)


def _from_frame(frame: Frame) -> Array:
    planes = planes_of(frame.stored)
    picture = frame.picture()
    alpha = planes[3] * np.float32(255 / frame.colour.top) if len(planes) > 3 else None
    # A lossless video may mark its object with 1.
    return _marked(picture, alpha, NOISE * (picture.max() > 1), NOISE)


def _is_background(mask: Array) -> bool:
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return bool(mask.mean() > NEARLY_ALL or (mask.mean() > MOST and border.mean() > NEARLY_ALL))


def is_picture(path: Path, frames: int) -> bool:
    """An animated WebP or PNG with a mask for every frame is a video."""
    if path.suffix.lower() not in PICTURE_SUFFIXES or Pattern.of(path):
        return False
    with open_picture(path) as image:
        return not (image.format in ("WEBP", "PNG") and 1 < getattr(image, "n_frames", 1) == frames)


def check_proportions(name: str, size: tuple[int, ...], clip: Clip) -> None:
    if abs(np.log(size[0] / size[1] * clip.size[1] / clip.size[0])) > 0.02:
        raise InputError(f"{name} is {size[0]}x{size[1]}, which does not fit a {clip.size[0]}x{clip.size[1]} video")


class Masks:
    """Masks that span the whole picture, at a size of their own: one, or one for each frame."""

    def __init__(self, path: Path, clip: Clip) -> None:
        self._source: Clip | list[Path]
        if path.is_dir() and (pictures := pictures_in(path)):
            self._source = pictures
        else:
            self._source = [path] if is_picture(path, len(clip)) else Clip.open(path)
        self.path = path
        if len(self._source) not in (1, len(clip)):
            raise InputError(f"the mask {path} has {len(self._source)} frames and the video has {len(clip)}")
        self.every_frame = len(self._source) == len(clip)
        if isinstance(self._source, Clip):
            check_proportions(f"the mask {path}", self._source.size, clip)
        else:
            for file in self._source:
                check_proportions(f"the mask {path}", _from_picture(file).shape[::-1], clip)
        self._check_polarity()

    def _check_polarity(self) -> None:
        frames = {int(frame) for frame in np.linspace(0, len(self._source) - 1, SAMPLED_FRAMES)}
        masks = [next(self.read(frame)) for frame in frames]
        if sum(map(_is_background, masks)) > len(masks) / 2:
            raise InputError(
                f"the mask {self.path} covers nearly the whole frame, so it seems to be inverted;"
                " the object must be white or opaque, and the rest black or transparent"
            )

    def read(self, start: int = 0, backwards: bool = False) -> Iterator[Array]:
        return (coverage > 0.5 for coverage in self.soft(start, backwards))

    def soft(self, start: int = 0, backwards: bool = False) -> Iterator[Array]:
        if isinstance(self._source, Clip):
            return map(_from_frame, self._source.frames_backwards(start) if backwards else self._source.frames(start))
        return map(_from_picture, self._source[start :: -1 if backwards else 1])
