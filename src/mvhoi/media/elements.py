"""A compositor's own matte and clean plate, which go with a clip: one picture, or one for each frame."""

from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Lock
from typing import Generic, TypeVar

import numpy as np
from PIL import ImageOps

from mvhoi.core.errors import InputError
from mvhoi.core.parallel import MOST_THREADS
from mvhoi.core.types import Array, Box
from mvhoi.media import exr, png_tiff
from mvhoi.media.clip import Clip
from mvhoi.media.masks import Masks, check_proportions, is_picture
from mvhoi.media.photos import in_srgb, open_picture
from mvhoi.media.quiet import quiet_failure
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import to_float

Item = TypeVar("Item")


class Cursor(Generic[Item]):
    """Frames by number, for threads that ask nearly in order. Seeking for each would decode it many times."""

    def __init__(self, read: Callable[[int], Iterator[Item]]) -> None:
        self._read, self._lock, self._kept = read, Lock(), dict[int, Item]()
        self._items: Iterator[tuple[int, Item]] = iter(())

    def __getitem__(self, index: int) -> Item:
        with self._lock:
            if not self._kept or not min(self._kept) <= index <= max(self._kept) + MOST_THREADS:
                self._kept, self._items = {}, enumerate(self._read(index), index)
            while index not in self._kept:
                number, self._kept[number] = next(self._items)
                self._kept.pop(number - MOST_THREADS - 1, None)
            return self._kept[index]


class Matte:
    def __init__(self, path: Path, clip: Clip) -> None:
        masks = Masks(path, clip)
        self._frames, self._moves, self._whole = Cursor(masks.soft), masks.every_frame, Box(0, 0, *clip.size)

    def read(self, index: int, box: Box, size: tuple[int, int]) -> Array:
        return recrop(self._frames[index * self._moves], self._whole, box, size)


def _as_photo(path: Path, clip: Clip) -> Array | None:
    """uint8 sRGB. None for an EXR, and for 16 bits unless they have another profile than the clip."""
    if exr.is_exr(path):
        return None
    with quiet_failure(), open_picture(path) as image:
        if png_tiff.is_deep(image, path) and image.info.get("icc_profile") in (None, clip.metadata.profile):
            return None
        return np.array(in_srgb(ImageOps.exif_transpose(image), None).convert("RGB"))


class CleanPlate:
    def __init__(self, path: Path, clip: Clip) -> None:
        self._whole, self.is_still = Box(0, 0, *clip.size), is_picture(path, len(clip))
        self._photo = _as_photo(path, clip) if self.is_still else None
        if self._photo is not None:
            check_proportions(f"the plate {path}", self._photo.shape[1::-1], clip)
            return
        video = Clip.of_pictures(path) if self.is_still else Clip.open(path)
        if not self.is_still and len(video) != len(clip):
            raise InputError(f"the plate {path} has {len(video)} frames and the video has {len(clip)}")
        check_proportions(f"the plate {path}", video.size, clip)
        self._frames = Cursor(video.frames)

    def read(self, index: int, box: Box, size: tuple[int, int]) -> Array:
        if self._photo is not None:
            return to_float(recrop(self._photo, self._whole, box, size))
        frame = self._frames[0 if self.is_still else index]
        return frame.read(box.scaled(*np.divide(frame.size, (self._whole.width, self._whole.height))), size)
