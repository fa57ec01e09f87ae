"""Cutting a product out of its photo."""

import cv2
import numpy as np
from scipy import ndimage

from mvhoi.crops import crop, recrop
from mvhoi.edges import snap
from mvhoi.imaging import (
    blur,
    bounds,
    depth_inside,
    grow,
    pieces,
    ramp,
    resize,
    signed_distance,
    spread,
    to_bytes,
    touching,
    without_specks,
)
from mvhoi.sam import BOTTOM_RIGHT, INSIDE, TOP_LEFT, Sam
from mvhoi.types import WINDOW, Array, Box

FRAMING = 1.1  # A cut-out's side over its product's.
FRINGE = 0.011  # Of the product's size: the rim that old backgrounds tint.


def _plain_background(photo: Array) -> Array | None:
    """The one colour that the photo's border has, if it has one."""
    border = np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]]).astype(np.float32)
    colour = np.median(border, 0)
    return colour if (np.abs(border - colour).max(1) < 6).mean() > 0.7 else None


def _ask_sam(sam: Sam, photo: Array, box: Box, prompts: list[tuple[Array, list[int]]]) -> list[tuple[Array, float]]:
    """Masks of the whole photo, with their quality, for prompts in the photo's pixels."""
    features, whole = sam.encode(crop(photo, box, WINDOW)), Box(0, 0, *photo.shape[1::-1])
    return [
        (recrop(guess.logits, box, whole, photo.shape[1::-1], outside=-10, cubic=True) > 0, guess.quality)
        for points, labels in prompts
        for guess in sam.prompt(features, box.to_crop(points), labels, several=len(labels) != 2)
    ]


def _central_object(sam: Sam, photo: Array) -> Array:
    """The large, solid thing in the middle of a photo, roughly."""
    size = np.array(photo.shape[1::-1])
    middle, corners = (size - 1) / 2, np.array([[-0.5], [0.5]])
    prompts = [
        (middle + np.outer(offsets, (0, size[1])), [INSIDE] * len(offsets)) for offsets in ((0,), (-0.1, 0, 0.1))
    ]
    prompts += [
        (middle + corners * size * share, [TOP_LEFT, BOTTOM_RIGHT])
        for share in ((0.35, 0.55), (0.55, 0.75), (0.9, 0.9))
    ]

    def worth(mask: Array, quality: float) -> float:
        if mask.mean() < 0.005:
            return -np.inf
        on_border = np.concatenate([mask[1], mask[-2], mask[:, 1], mask[:, -2]]).mean()
        off_centre = np.abs((bounds(mask)[0] - middle) / size).max()
        return quality + 0.1 * np.log(mask.mean()) + pieces(mask)[1].max() / mask.sum() - 3 * on_border - off_centre

    return without_specks(
        max(_ask_sam(sam, photo, Box.square(middle, size.max()), prompts), key=lambda pair: worth(*pair))[0], 0.2
    )


def _by_sam(sam: Sam, photo: Array, rough: Array) -> Array:
    centre, size = bounds(rough)
    box = Box.square(centre, 1.3 * size.max())
    mask = _ask_sam(sam, photo, box, [(centre + np.outer((-0.5, 0.5), size), [TOP_LEFT, BOTTOM_RIGHT])])[0][0]
    return snap(photo, signed_distance(without_specks(mask, 0.05)), max(2, box.width / 170))


def _shadows(greyish: Array, apart: Array, differs: Array) -> Array:
    """The grey pieces that fade out into the background. A pale part of the product ends sharply."""
    labels, areas = pieces(greyish)
    rim, every = labels * grow(~differs, 2), np.arange(1, len(areas))
    if not len(every):
        return greyish
    at_rim = ndimage.sum_labels(cv2.dilate(apart, np.ones((3, 3))), rim, every) / np.maximum(
        ndimage.sum_labels(rim > 0, rim, every), 1
    )
    deepest = ndimage.maximum(apart * grow(greyish, -1), labels, every)
    return np.r_[False, at_rim < np.clip(0.5 * deepest, 9, 30)][labels]


def _on_plain(sam: Sam, photo: Array, background: Array) -> Array:
    """Colour gives exact edges and thin parts; SAM gives white parts on white, and leaves out shadows."""
    apart = np.abs(photo - background).max(-1)
    differs = without_specks(blur(apart, 0.7) > np.clip(0.3 * np.percentile(apart, 99.5), 3, 10), 0.01)
    if differs.sum() < 100:
        return differs
    solid = _by_sam(sam, photo, differs)
    slack = max(2, bounds(differs)[1].max() / 100)
    # Half way between the background and the colour just inside is where the edge is.
    marked = differs & (apart > 0.4 * cv2.dilate(apart, np.ones((5, 5))))
    ratio = (photo + 1.0) / (background + 1)
    greyish = (np.ptp(ratio, axis=-1) < 0.1) & (ratio.mean(-1) > 0.45) & (ratio.mean(-1) < 1) & differs
    mask = marked & ~_shadows(greyish & ~grow(solid, slack), apart, differs) | grow(solid, -slack)
    mask |= differs & grow(differs, -3) & grow(solid, slack)
    mask |= solid & ~grow(apart > 40, slack)
    # A hole is real only if it is bare background and SAM agrees.
    holes = ndimage.binary_fill_holes(mask) & ~mask
    mask |= holes & ~touching(holes, grow(~differs & ~solid, -1))
    return without_specks(touching(blur(mask, slack / 3) > 0.5, solid), 0.05)


def find_product(sam: Sam, photo: Array) -> Array:
    """The product's mask in a uint8 RGBA photo. It is empty if there is none."""
    colour, alpha = np.ascontiguousarray(photo[..., :3]), photo[..., 3]
    opaque = alpha > 0.75 * alpha.max()  # Above a baked-in shadow's.
    if (alpha < 32).mean() > 0.02:
        return without_specks(opaque, 0.02)
    background = _plain_background(colour)
    if background is not None:
        mask = _on_plain(sam, colour, background)
        if mask.mean() < 0.85:
            return mask
    rough = _central_object(sam, colour)
    if rough.mean() > 0.85:  # Cropped to the product itself, as a flat scan of a box's face is.
        return np.ones_like(rough)
    if not rough.any():
        return rough
    mask = _by_sam(sam, colour, rough)
    return mask | without_specks(ndimage.binary_fill_holes(mask), 0) & grow(grow(mask, 4), -4)


def cut_out(photo: Array, mask: Array, side: int) -> Array:
    """A uint8 RGBA square round the product. Colours from inside its fringe are carried out past its edge."""
    centre, size = bounds(mask)
    box = Box.square(centre, FRAMING * size.max())
    colour = crop(np.ascontiguousarray(photo[..., :3]), box, side, cubic=True)
    alpha = crop(mask.astype(np.float32), box, side, outside=0)
    depth, fringe = depth_inside(alpha > 0.5), FRINGE * side
    thickness = cv2.dilate(depth, np.ones((2 * round(fringe) + 3,) * 2))  # A thin part keeps its middle.
    clean = ramp(depth - np.minimum(fringe, 0.6 * thickness), -0.5, 1) * (depth > 0)
    return np.dstack([cv2.convertScaleAbs(spread(colour.astype(np.float32), clean)), to_bytes(alpha)])


def shrunk_for_matting(photo: Array, side: int = 768) -> Array:
    scale = side / max(photo.shape[:2])
    return (
        resize(photo, (max(1, round(photo.shape[1] * scale)), max(1, round(photo.shape[0] * scale))))
        if scale < 1
        else photo
    )
