"""Reading the user's mask of the object: one picture, a folder or a pattern of them, or a video."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ImageOps

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media import exr, png_tiff
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame, bounded, planes_of
from mvhoi.media.patterns import READ_SUFFIXES, Pattern, files_at, numbered_frames
from mvhoi.media.photos import open_picture
from mvhoi.media.quiet import quiet_failure

NOISE = 24  # Of 255: how far from black, or from clear, lossy compression leaves an empty mask.
# A mask of the background covers nearly the whole frame, or most of it and nearly all of its border.
NEARLY_ALL, MOST = 0.9, 0.5
DEEP_WHITE = 2**16 - 1
SAMPLED_FRAMES = 5  # In a few frames the object may really fill the picture.


def _marked(colour: Array, alpha: Array | None, noise: int = 0, alpha_noise: int = 0, white: float = 0) -> Array:
    """float32 coverage: what is opaque or, where all is opaque, what is bright. By default `white` is its peak."""
    if alpha is not None and (alpha.min() < alpha.max() / 2 or alpha.max() <= alpha_noise):
        level, noise = alpha, alpha_noise
    else:
        level = colour.max(-1) if colour.ndim == 3 else colour
    return (level * (level > noise) / np.float32(white or level.max() or 1)).astype(np.float32, copy=False)


def _from_deep(pixels: Array, white: float) -> Array:
    """A compositor's matte is coverage already, so it is neither stretched nor given a transfer curve."""
    colour, alpha = pixels[..., :3], pixels[..., 3] if pixels.shape[2] == 4 else None
    return _marked(colour, alpha, white=white)


def _from_picture(path: Path) -> Array:
    if exr.is_exr(path):
        pixels = bounded(exr.read(path).astype(np.float32))
        # Compositors write a grey matte beside an alpha that they never filled.
        unfilled = not pixels[..., 3:].any() and (pixels[..., 1:3] == pixels[..., :1]).all()
        return _from_deep(pixels[..., :3] if unfilled else pixels, 1)
    with open_picture(path) as opened:
        noise, deep = NOISE * (opened.format == "JPEG"), png_tiff.is_deep(opened, path)
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith(("I", "F")):
            return _marked(np.asarray(image), None, white=DEEP_WHITE * deep)
        if deep:
            return _from_deep(png_tiff.read_deep(opened, path), DEEP_WHITE)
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
    if path.suffix.lower() not in READ_SUFFIXES or Pattern.of(path):
        return False
    if exr.is_exr(path):
        return True
    with quiet_failure(), open_picture(path) as image:
        return not (image.format in ("WEBP", "PNG") and 1 < getattr(image, "n_frames", 1) == frames)


def check_proportions(name: str, size: tuple[int, ...], clip: Clip) -> None:
    """Beside a clip whose pixels are not square, a picture may be as it is shown or as it is stored."""
    stretch = size[0] / size[1] * clip.size[1] / clip.size[0]
    if min(abs(np.log(stretch * aspect)) for aspect in (1, float(clip.pixel_aspect))) > 0.02:
        raise InputError(f"{name} is {size[0]}x{size[1]}, which does not fit a {clip.size[0]}x{clip.size[1]} video")


class Masks:
    """Masks that span the whole picture, at a size of their own: one, or one for each frame."""

    def __init__(self, path: Path, clip: Clip) -> None:
        self._source: Clip | list[Path]
        if Pattern.of(path):
            self._source = [*numbered_frames(path).values()]
        elif path.is_dir() and (pictures := files_at(path)):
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
                with quiet_failure():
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
        """Of 16 bits too, a mask may mark its object with 1. In an EXR, so faint a mark is noise."""
        floor = 1 if isinstance(self._source, list) and exr.is_exr(self._source[0]) else 0
        return (coverage > max(coverage.max(), floor) / 2 for coverage in self.soft(start, backwards))

    def soft(self, start: int = 0, backwards: bool = False) -> Iterator[Array]:
        if isinstance(self._source, Clip):
            return map(_from_frame, self._source.frames_backwards(start) if backwards else self._source.frames(start))
        return map(_from_picture, self._source[start :: -1 if backwards else 1])
