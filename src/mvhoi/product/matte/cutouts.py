"""From photos to square cut-outs of one size."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.parallel import mapped
from mvhoi.core.progress import Progress
from mvhoi.core.types import CLEAR, Array
from mvhoi.media.photos import read_photo
from mvhoi.product.matte.amodal import completed_amodally
from mvhoi.product.matte.matting import find_product, shrunk_for_matting
from mvhoi.vision.crops import TIGHT_MARGIN, crop, tight_box
from mvhoi.vision.image import mix, push_pull, ramp, resize, times, to_bytes
from mvhoi.vision.masks import bounds, distance_transform

FITTING_SIDE = 384  # Pixels: the size of the cut-outs from which cameras, shape and texture weights are found.
LARGEST_SIDE = 1280  # Pixels: the largest cut-out that is kept as a texture.
LEAST_AREA = 200  # Pixels at the matting size. A smaller mask counts as no product.
FRINGE = 0.011  # Of the product's size: the rim that old backgrounds tint.


def matted(path: Path, device: str) -> tuple[Array, Array]:
    """A photo, and its product's mask, which is empty if it shows none."""
    photo = read_photo(path)
    mask, partly_hidden = find_product(device, shrunk_for_matting(photo))
    full_size = (resize(mask.astype(np.float32), photo.shape[1::-1]) > 0.5) & (mask.sum() >= LEAST_AREA)
    return completed_amodally(device, photo, full_size) if partly_hidden and full_size.any() else (photo, full_size)


def found_in(path: Path, device: str) -> tuple[Array, Array]:
    """Like `matted`, for a photo that must show a product."""
    photo, mask = matted(path, device)
    if not mask.any():
        raise InputError(f"{path} shows no product; give a photo of the whole thing, not a close-up or flat artwork")
    return photo, mask


def cut_out(photo: Array, mask: Array, side: int) -> Array:
    """A uint8 RGBA square round the product. Colours from inside its fringe are carried out past its edge."""
    box = tight_box(mask)
    colour = crop(photo, box, side, cubic=True)
    alpha = crop(mask.astype(np.float32), box, side, outside=0)
    depth, fringe = distance_transform(alpha > 0.5), FRINGE * side
    thickness = cv2.dilate(depth, np.ones((2 * round(fringe) + 3,) * 2))  # A thin part keeps its middle.
    clean = ramp(depth - np.minimum(fringe, 0.6 * thickness), -0.5, 1) * (depth > 0)
    colour, weight = colour.astype(np.float32), resize(clean, FITTING_SIDE)
    coarse = push_pull(times(resize(times(colour, clean), FITTING_SIDE), 1 / (weight + 1e-6)), weight)
    colour = mix(resize(coarse, side), colour, clean)
    opacity = ramp(colour[..., 3], 0, 0.85 * photo[..., 3].max())
    return np.dstack([cv2.convertScaleAbs(colour[..., :3]), to_bytes(alpha * (CLEAR + (1 - CLEAR) * opacity))])


def framed(pairs: Sequence[tuple[Array, Array]]) -> Array:
    """From photos and their masks."""
    side = int(np.clip(TIGHT_MARGIN * max(bounds(mask)[1].max() for _, mask in pairs), FITTING_SIDE, LARGEST_SIDE))
    return np.stack(list(mapped(lambda pair: cut_out(pair[0], pair[1], side), pairs)))


def cut_outs(paths: Sequence[Path], device: str, progress: Progress) -> Array:
    pairs = []
    with progress.timed("cut-outs"), progress.bar("Photos", len(paths)) as advance:
        for pair in mapped(lambda path: found_in(path, device), paths):
            pairs.append(pair)
            advance(1)
        return framed(pairs)
