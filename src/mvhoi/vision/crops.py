"""Cropping and resampling boxes of pictures, and the window that follows an object."""

from math import ceil, floor

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Cutout
from mvhoi.vision.image import to_bytes
from mvhoi.vision.masks import bounds

MARGIN = 1.8  # A window's side over its object's: room for the hand, and for a larger product.
LEAST_SIDE = 48  # Of a window, in pixels of the source.
KEEP_WINDOW = 0.75, 1.12  # A window keeps its size while the ideal side is within these multiples of it.
WINDOW_STEP = 4  # Pixels of the window. While it keeps its size, it moves by whole multiples of this.
TIGHT_MARGIN = 1.1  # A tight crop's side over its object's.
MAX_UNFILTERED_STEP = 1.4  # Source pixels per output pixel, beyond which bilinear sampling would alias.
HALVED_TO = 3  # Source pixels per output pixel, down to which a picture is halved: that is many times faster.
BLANK = np.array([255, 255, 255, 0], np.uint8)  # An empty pixel of RGBA on white; XOR with it makes that 0.


def _shrunk(picture: Array, box: Box, size: tuple[int, int]) -> tuple[Array, Box]:
    """The part round a box, averaged down to about the pixels that it has at this size; and the box in that."""
    across, down = box.width / size[0], box.height / size[1]
    left, right = _span(box.x - across, box.x + box.width + across, picture.shape[1])
    top, bottom = _span(box.y - down, box.y + box.height + down, picture.shape[0])
    part, box = picture[top:bottom, left:right], Box(box.x - left, box.y - top, box.width, box.height)
    wanted = max(round((right - left) / across), 1), max(round((bottom - top) / down), 1)
    while (height := len(part) // 2) > HALVED_TO * wanted[1] and (width := part.shape[1] // 2) > HALVED_TO * wanted[0]:
        part, box = (
            cv2.resize(part[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA),
            box.scaled(0.5, 0.5),
        )
    return cv2.resize(part, wanted, interpolation=cv2.INTER_AREA), box.scaled(
        wanted[0] / part.shape[1], wanted[1] / len(part)
    )


def _span(start: float, end: float, length: int) -> tuple[int, int]:
    first = min(max(floor(start), 0), length - 1)
    return first, min(max(ceil(end), first + 1), length)


def crop(
    picture: Array, box: Box, size: int | tuple[int, int], outside: float | None = None, cubic: bool = False
) -> Array:
    """Resample a box of a picture to a square, or to (width, height). Beyond the edge is `outside`, or the edge."""
    size = (size, size) if isinstance(size, int) else size
    if min(box.width / size[0], box.height / size[1]) > MAX_UNFILTERED_STEP:
        picture, box = _shrunk(picture, box, size)
    across, down = box.width / size[0], box.height / size[1]
    return cv2.warpAffine(
        picture,
        np.array([[across, 0, box.x + across / 2 - 0.5], [0, down, box.y + down / 2 - 0.5]], float),
        size,
        flags=(cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT,
        borderValue=(outside or 0,) * 4,
    )


def recrop(
    picture: Array, old: Box, new: Box, size: int | tuple[int, int], outside: float | None = None, cubic: bool = False
) -> Array:
    """Given the crop of one box, the crop of another."""
    across, down = picture.shape[1] / old.width, picture.shape[0] / old.height
    within = Box((new.x - old.x) * across, (new.y - old.y) * down, new.width * across, new.height * down)
    return crop(picture, within, size, outside, cubic)


def on_white(cutout: Cutout, box: Box, size: int) -> Array:
    """uint8 RGBA of a box round an object, with everything else made white."""
    # Inverted, so that the zeros outside the mask and the picture become white.
    inverted = cv2.merge([*cv2.split(255 - cutout.picture), np.full(cutout.mask.shape, 255, np.uint8)])
    small = crop(cv2.copyTo(inverted, cutout.mask.astype(np.uint8)), box, size, outside=0)
    return small ^ BLANK


def layer_on_white(layer: Array) -> Array:
    """Premultiplied float RGBA to uint8 RGBA on white."""
    return to_bytes(np.dstack([layer[..., :3] + 1 - layer[..., 3:], layer[..., 3]]))


def tight_box(mask: Array) -> Box:
    """The square that the paper crops round an object."""
    centre, size = bounds(mask)
    return Box.square(centre, TIGHT_MARGIN * size.max())


def tight_on_white(cutout: Cutout, size: int) -> Array:
    return on_white(cutout, tight_box(cutout.mask), size)


def window_round(mask: Array, box: Box, previous: Box | None = None, least: float = LEAST_SIDE) -> Box:
    """The window for an object, given its mask in the crop of `box`.

    It keeps the previous window's pixel grid while that fits, so that a still background is not resampled.
    """
    centre, size = bounds(mask)
    centre = box.from_crop(centre, mask.shape[1])
    side = max(MARGIN * size.max() * box.width / mask.shape[1], least)
    if previous is None or not KEEP_WINDOW[0] < side / previous.width < KEEP_WINDOW[1]:
        return Box.square(centre, side)
    step = WINDOW_STEP * previous.width / WINDOW
    return Box.square(previous.centre + np.round((centre - previous.centre) / step) * step, previous.width)


def inside_picture(box: Box, size: tuple[int, int]) -> Array:
    """(WINDOW, WINDOW) bool: the part of a window that lies in a picture of this width and height."""
    along = (np.arange(WINDOW) + 0.5) * box.width / WINDOW
    x, y = box.x + along, box.y + along
    return np.outer((y > 0) & (y < size[1]), (x > 0) & (x < size[0]))
