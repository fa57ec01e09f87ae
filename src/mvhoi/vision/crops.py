"""Cropping and resampling boxes of pictures, and the window that follows an object."""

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
BLANK = np.array([255, 255, 255, 0], np.uint8)  # An empty pixel of RGBA on white; XOR with it makes that 0.


def crop(
    picture: Array, box: Box, size: int | tuple[int, int], outside: float | None = None, cubic: bool = False
) -> Array:
    """Resample a box of a picture to a square, or to (width, height). Beyond the edge is `outside`, or the edge."""
    size = (size, size) if isinstance(size, int) else size
    origin, step = np.array([box.x, box.y]), np.array([box.width, box.height]) / size
    if step.min() > MAX_UNFILTERED_STEP:
        # Prefilter by area averaging, only where the box lies.
        low = np.clip(np.floor(origin - step), 0, np.array(picture.shape[1::-1]) - 1).astype(int)
        high = np.clip(np.ceil(origin + step * size + step), low + 1, picture.shape[1::-1]).astype(int)
        smaller = np.maximum(np.round((high - low) / step), 1).astype(int)
        picture = cv2.resize(picture[low[1] : high[1], low[0] : high[0]], tuple(smaller), interpolation=cv2.INTER_AREA)
        origin, step = (origin - low) * smaller / (high - low), step * smaller / (high - low)
    return cv2.warpAffine(
        picture,
        np.c_[np.diag(step), origin + step / 2 - 0.5],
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
