"""What a product's photo has besides the product: a backdrop, a shadow, a reflection, badges and a frame."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.image import blur
from mvhoi.vision.masks import bounds, components, grow, touching

MARKED = 24  # How far from a backdrop's colour a thing on it plainly shows.
CAMERA_SHAPES = np.array([4 / 3, 3 / 4, 3 / 2, 16 / 9, 9 / 16])  # Not 2:3, which is also a book's.


def plain_background(photo: Array) -> Array | None:
    """The one colour of the photo's corners and of much of its border, if there is one."""
    border = np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]])
    corners = photo[[0, 0, -1, -1], [0, -1, 0, -1]]
    colour = np.median(corners, 0).astype(np.float32)
    at_corners, on_border = ((np.abs(pixels - colour).max(1) < 6).mean() for pixels in (corners, border))
    return colour if on_border > 0.7 or (at_corners == 1 and colour.min() > 245) else None


def shadows_in(photo: Array, background: Array, differs: Array) -> Array:
    """What is darker than the background, of its hue, and fades into it. A pale part of the product ends sharply."""
    ratio = blur((photo + 1.0) / (background + 1), 0.8)
    level = ratio.mean(-1)
    slope = np.hypot(cv2.Sobel(level, -1, 1, 0), cv2.Sobel(level, -1, 0, 1)) / 8 * bounds(differs)[1].max()
    gentle = (np.ptp(ratio, axis=-1) < 0.12) & (slope < 1.5 + 110 * (1 - level)) & (slope < 14)
    faded = touching(grow(gentle, -1), ~differs) & differs
    # A white product's own edge may fade too, but it stays pale.
    return grow(touching(faded, grow(faded & (level < 0.9), -1)), 2) & (np.ptp(ratio, axis=-1) < 0.12)


def main_thing(mask: Array) -> Array:
    """The large piece in the middle, without the badges, captions and props that stand apart from it."""
    labels, areas = components(mask)
    if len(areas) < 3:
        return mask
    central = np.outer(*map(np.hanning, mask.shape))
    main = labels == np.bincount(labels[mask], central[mask]).argmax()
    middle, size = bounds(main)
    kept = touching(mask, grow(main, 0.025 * size.max()))
    for piece in (labels == label for label in np.flatnonzero(areas > 0.02 * main.sum())):
        # A cap comes loose where a white or glass shoulder does not show.
        its_middle, its_size = bounds(piece)
        off = np.abs(its_middle - middle) / size
        if off[0] < 0.1 and off[1] < 0.9 and its_size[0] < min(1.1 * size[0], 4 * its_size[1]):
            kept |= piece
    return kept


def apart_from(photo: Array, background: Array | float) -> Array:
    """How far each pixel is from a backdrop's colour, in the channel that differs most."""
    return np.maximum.reduce(cv2.split(np.abs(photo.astype(np.float32) - background)))


def marks_on(photo: Array, background: Array, least: float = MARKED) -> Array:
    return apart_from(photo, background) > least


def _is_reflection(below: Array, above: Array) -> bool:
    """Whether rows are a fading copy of others. Both are differences from the backdrop, going away from the floor."""
    reach = min(len(below), len(above))
    gains = (below[:reach] * above[:reach]).sum(1) / (np.square(above[:reach]).sum(1) + 1)
    length = np.argmin(np.r_[gains, 0] > 0.03)
    if length < max(0.06 * len(above), 8):
        return False
    first, *_, last = map(np.mean, np.array_split(gains[:length], 4))
    unexplained = np.square(below[:length] - gains[:length, None] * above[:length]).sum()
    return bool(last < 0.6 * first < 0.4 and unexplained < 0.12 * np.square(below[:length]).sum())


def without_reflection(photo: Array, background: Array) -> Array:
    """A glossy floor shows the product again, upside down."""
    if not (main := main_thing(marks_on(photo, background))).any():
        return photo
    left, top, width, height = cv2.boundingRect(main.view(np.uint8))
    rows = (photo[top:, left : left + width] - background).reshape(-1, 3 * width)
    strength = np.abs(rows[: height + 2]).mean(1)
    for floor in np.flatnonzero(strength[2:] < 0.65 * strength[:-2]) + 1:
        if floor > height / 2 and _is_reflection(rows[floor:], rows[:floor][::-1]):
            return np.where(np.arange(len(photo))[:, None, None] < top + floor, photo, background.astype(np.uint8))
    return photo


def _straight_sides(marks: Array) -> Array | None:
    """The top, left, bottom and right of marks that have four straight, unbroken sides."""
    if not marks.any():
        return None
    rows, columns = (np.flatnonzero(share > 0.5 * share.max()) for share in (marks.mean(1), marks.mean(0)))
    top, left, bottom, right = rows[0], columns[0], rows[-1] + 1, columns[-1] + 1
    inside = grow(marks[top:bottom, left:right], 3)
    unbroken = min(side.mean() for side in (inside[0], inside[-1], inside[:, 0], inside[:, -1])) > 0.9
    return np.array([top, left, bottom, right]) if unbroken else None


def picture_within(photo: Array, background: Array) -> tuple[slice, slice] | None:
    """The rows and columns inside a frame, or between the bars that pad a camera's picture."""
    if (sides := _straight_sides(marks_on(photo, background, 6))) is None:
        return None
    shape, (height, width) = photo.shape[:2], sides[2:] - sides[:2]
    margins = np.stack([sides[:2], shape - sides[2:]])
    if margins.max(0).min() == 0 and margins.any() and np.abs(width / height / CAMERA_SHAPES - 1).min() < 0.006:
        return np.s_[sides[0] + 2 : sides[2] - 2, sides[1] + 2 : sides[3] - 2]
    if np.ptp(margins) > 2 or not 0 < margins.max() < 0.08 * min(shape):
        return None
    # A flat box can fill its photo too, but its print is seldom one large thing on white.
    inset = margins.max() + min(shape) // 50
    inner = np.s_[inset:-inset, inset:-inset]
    if (behind := plain_background(photo[inner])) is None or behind.min() < 235:
        return None
    things = marks_on(photo[inner], behind)
    return inner if main_thing(things).sum() > max(0.6 * things.sum(), 0.05 * things.size) else None


def is_backdrop(mask: Array, photo: Array, background: Array) -> bool:
    """Whether a mask is mostly bare and leaves little of the photo, as SAM's may among many props."""
    return bool(mask.mean() > 0.85 and marks_on(photo, background, 6)[mask].mean() < 0.5)


def runs_out(mask: Array) -> bool:
    """Whether a mask leaves the photo in one place, as one with an arm does. A close crop meets opposite edges."""
    top, bottom, left, right = mask[0], mask[-1], mask[:, 0], mask[:, -1]
    cropped = (top.any() and bottom.any()) or (left.any() and right.any())
    return bool(not cropped and max(side.mean() for side in (top, bottom, left, right)) > 0.04)
