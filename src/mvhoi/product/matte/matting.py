"""Finding the product in its photo."""

import numpy as np
from scipy.ndimage import binary_fill_holes

from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.models.photos.reading import BEYOND, matte_logits
from mvhoi.models.sam import INSIDE, load_sam
from mvhoi.product.matte.plain import by_alpha, main_thing, unpadded
from mvhoi.vision.crops import crop, recrop
from mvhoi.vision.edges import snap
from mvhoi.vision.image import resize
from mvhoi.vision.masks import (
    bounds,
    closing,
    components,
    grow,
    hull,
    opening,
    signed_distance,
    touching,
    without_specks,
)

SMALL, ZOOMED = 0.62, 1.3  # A product under this share of the window is looked at again, in one so many times its size.
UNSURE, SURE_HOLE = -2.5, -4  # Logits: above which a pixel may yet be the product's, and a real hole's mean.
PART = 0.25  # The share of the largest piece, from which another is the product's wherever it lies.
DOUBT = 0.7  # Pixels of the window, by which the network's outline may be off.
FINGERTIP = 1  # The least half width, in cells of four pixels, of what a hand hides.


def _whole_photo(colour: Array) -> Box:
    return Box.square((np.array(colour.shape[1::-1]) - 1) / 2, max(colour.shape))


def _snapped(colour: Array, logits: Array, box: Box, doubt: float) -> Array:
    """A window's soft mask, positive inside, as the photo's own, on the photo's edges."""
    size = colour.shape[1], colour.shape[0]
    rough = without_specks(recrop(logits, box, Box(0, 0, *size), size, outside=-10) > 0, 0.02)
    doubt = max(1, doubt * box.width / WINDOW)
    wires = rough & ~grow(opening(rough, 2 * doubt), 2)  # Too thin to have a colour to snap to.
    return snap(colour, signed_distance(rough), doubt) | wires


def _subject(seen: Array, whole: Array) -> Array:
    """The main piece, with those that glass, a wire or a finger may part from it."""
    logits = np.maximum(seen, resize(whole, WINDOW))
    return (main_thing(logits > UNSURE) | without_specks(logits > 0, PART)) & (logits > 0)


def _faint_parts(logits: Array) -> Array:
    """Where the network is unsure within a product's span, print, glass or wire is likelier than a gap."""
    mask = logits > 0
    labels, areas = components(holes := binary_fill_holes(mask) & ~mask)
    shallow = holes & (np.bincount(labels[holes], logits[holes], len(areas)) > SURE_HOLE * areas)[labels]
    gaps = opening(hull(mask) & ~mask & (logits > UNSURE), 2)
    wires = touching((logits > UNSURE) & ~grow(opening(logits > UNSURE, 3), 1), mask)
    return grow(shallow, 1) | closing(mask | gaps, 3) & grow(gaps, 3) | wires


def find_product(device: str, rgba: Array) -> tuple[Array, bool]:
    """The product's mask in a uint8 RGBA photo, which is empty if there is none; and whether a part looks hidden."""
    if (opaque := by_alpha(rgba)) is not None:
        return main_thing(opaque), False
    within, colour = unpadded(rgba[..., :3]), np.full((*rgba.shape[:2], 3), BEYOND, np.uint8)
    box, colour[within] = _whole_photo(colour), rgba[..., :3][within]
    seen, whole = matte_logits(crop(colour, box, WINDOW, BEYOND), device)
    centre, size = bounds(_subject(seen, whole))
    if 0 < size.max() < SMALL * WINDOW:
        closer = Box.square(box.from_crop(centre), ZOOMED * size.max() * box.width / WINDOW)
        again = matte_logits(crop(colour, closer, WINDOW, BEYOND), device)
        if (again[0] > 0).sum() * closer.width**2 > (seen > 0).sum() * box.width**2 / 2:
            box, (seen, whole) = closer, again
    hidden = grow((whole > 0) & (resize(seen, len(whole)) < 0), -FINGERTIP)
    logits = np.where(touching(seen > UNSURE, _subject(seen, whole)) | (seen < 0), seen, UNSURE)
    return _snapped(colour, np.where(_faint_parts(logits), 5, logits), box, DOUBT), bool(hidden.any())


def corrected(device: str, rgba: Array, mask: Array, point: tuple[int, int], keep: bool) -> Array:
    """A photo's mask with the thing at a point added to it, or taken from it."""
    box, sam = _whole_photo(colour := np.ascontiguousarray(rgba[..., :3])), load_sam(device)
    proposals = sam.prompt(sam.encode(crop(colour, box, WINDOW)), box.to_crop(np.array([point])), [INSIDE])
    things = [(_snapped(colour, resize(proposal.logits, WINDOW), box, 2), proposal.quality) for proposal in proposals]
    # Nobody means to take the whole product away, or to add the whole background.
    shares = [(thing & mask).sum() / max(mask.sum(), 1) if not keep else (thing & ~mask).mean() for thing, _ in things]
    thing = things[
        np.argmax([quality - 2 * share * (share > 0.5) for (_, quality), share in zip(things, shares, strict=True)])
    ][0]
    return mask | thing if keep else without_specks(mask & ~grow(thing, 1), 0.02)


def shrunk_for_matting(photo: Array, side: int = 768) -> Array:
    scale = side / max(photo.shape[:2])
    return (
        resize(photo, (max(1, round(photo.shape[1] * scale)), max(1, round(photo.shape[0] * scale))))
        if scale < 1
        else photo
    )
