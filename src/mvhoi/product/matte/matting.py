"""Cutting a product out of its photo."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from mvhoi.core.errors import InputError
from mvhoi.core.types import CLEAR, WINDOW, Array, Box, Cutout, Label
from mvhoi.models.perception.view import load_perception
from mvhoi.models.sam import BOTTOM_RIGHT, INSIDE, TOP_LEFT, load_sam
from mvhoi.models.segmentation.proposals import NO_POINTS, Points, completions
from mvhoi.models.segmentation.selection import DISTINCT, refusal, select_by_points
from mvhoi.product.matte.backdrop import (
    apart_from,
    is_backdrop,
    main_thing,
    marks_on,
    picture_within,
    plain_background,
    runs_out,
    shadows_in,
    without_reflection,
)
from mvhoi.vision.crops import crop, recrop
from mvhoi.vision.edges import snap
from mvhoi.vision.image import blur, push_pull, ramp, resize, to_bytes
from mvhoi.vision.masks import bounds, distance_transform, grow, signed_distance, touching, without_specks

FRAMING = 1.1  # A cut-out's side over its product's.
ARM = 0.1  # The share of hand in a cut-out, from which somebody is holding the product.
FRINGE = 0.011  # Of the product's size: the rim that old backgrounds tint.


@dataclass(frozen=True, eq=False)
class _Photo:
    colour: Array
    outside: float | None = None  # the grey beyond its edge, if that is known

    @property
    def size(self) -> tuple[int, int]:
        return self.colour.shape[1], self.colour.shape[0]

    def window(self, box: Box) -> Array:
        return crop(self.colour, box, WINDOW, self.outside)

    def snapped(self, mask: Array, box: Box) -> Array:
        """A window's soft mask, positive inside, as the photo's own, on the photo's edges."""
        rough = recrop(mask, box, Box(0, 0, *self.size), self.size, outside=-10) > 0
        return snap(self.colour, signed_distance(without_specks(rough, 0.02)), max(2, box.width / 190))


def _in_box_round(device: str, photo: _Photo, rough: Array) -> Array:
    centre, size = bounds(rough)
    box = Box.square(centre, 1.3 * size.max())
    corners = box.to_crop(centre + np.outer((-0.5, 0.5), size))
    sam = load_sam(device)
    proposal = sam.prompt(sam.encode(photo.window(box)), corners, [TOP_LEFT, BOTTOM_RIGHT], several=False)[0]
    return photo.snapped(resize(proposal.logits, WINDOW), box)


def _plainly_outlined(apart: Array, differs: Array) -> Array | None:
    """The product, if it is one piece with a strong edge all round and nothing inside that could be a hole."""
    solid = ndimage.binary_fill_holes(without_specks(apart > 40, 1))
    doubtful = differs & ~grow(solid, 3) | grow(solid & ~differs, -1)
    return solid if solid.any() and doubtful.sum() < 0.002 * solid.sum() else None


def _on_plain(device: str, colour: Array, background: Array) -> Array:
    """Colour gives exact edges and thin parts; SAM gives white parts on white."""
    apart = apart_from(colour, background)
    differs = without_specks(blur(apart, 0.7) > np.clip(0.3 * np.percentile(apart, 99.5), 3, 8), 0.01)
    if differs.sum() < 100:
        return differs
    shadows = shadows_in(colour, background, differs)
    # Half way between the background and the colour just inside is where the edge is.
    marked = differs & ~shadows & ((apart > 0.4 * cv2.dilate(apart, np.ones((5, 5)))) | grow(differs & ~shadows, -3))
    if (solid := _plainly_outlined(apart, differs)) is None:
        # White limbs can pass for shadow, but their edges still show how far the product reaches.
        edges = differs & (cv2.morphologyEx(apart, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 12)
        edged = without_specks(marked | edges, 0.003)
        solid = _in_box_round(device, _Photo(colour, float(background.mean())), edged if edged.any() else differs)
    slack = max(2, bounds(differs)[1].max() / 100)
    mask = marked | grow(solid, -slack) | solid & ~grow(apart > 40, slack)
    # A hole is real only if it is bare background and SAM agrees.
    holes = ndimage.binary_fill_holes(mask) & ~mask
    mask |= holes & ~touching(holes, grow((shadows | ~differs) & ~solid, -1))
    return without_specks(touching(blur(mask, slack / 3) > 0.5, solid), 0.05)


def _alone_on_plain(device: str, colour: Array, background: Array) -> Array:
    """Other things in the photo blunt the cut, so it is made again without them."""
    colour = without_reflection(colour, background)
    main, marks = main_thing(_on_plain(device, colour, background)), marks_on(colour, background)
    others = marks & ~touching(marks, grow(main, 3))
    if others.sum() <= 0.005 * main.sum():
        return main
    cleared = np.where((grow(others, 4) & ~main)[..., None], background.astype(np.uint8), colour)
    return main_thing(_on_plain(device, cleared, background))


def _by_alpha(rgba: Array) -> Array | None:
    """Where a photo is transparent round its product: what is opaque, and glass, but not a baked-in shadow."""
    alpha = np.ascontiguousarray(rgba[..., 3])
    if (alpha < 32).mean() <= 0.02:
        return None
    # Glass ends sharply. A shadow fades, or else is black.
    opaque, lit = alpha > 0.75 * alpha.max(), alpha * (rgba[..., :3].max(-1) > 70)
    rims = cv2.morphologyEx(lit, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 20
    glass = ndimage.binary_fill_holes(opaque | rims) & ~opaque & (lit > 4)
    return without_specks(opaque | grow(grow(glass, -2), 3) & (lit > 4), 0.02)


def _unlike(colour: Array, background: Array | float) -> Array:
    """What differs from a plain background, with those of its holes that are not quite bare."""
    apart = apart_from(colour, background)
    differs = (apart > 10) & (apart > 0.3 * cv2.dilate(apart, np.ones((3, 3))))
    holes = ndimage.binary_fill_holes(differs) & ~differs
    return without_specks(differs | holes & ~touching(holes, grow(apart < 3, -2)), 0.01)


def alpha_on_white(colour: Array) -> Array:
    """uint8 alpha for a uint8 picture of an object on white."""
    return to_bytes(blur(_unlike(colour, 255), 0.7))


def plain_cutout(rgba: Array, path: Path) -> Cutout:
    """The object in a picture that is transparent or plain round it, as renders are. It needs no network."""
    colour, mask = np.ascontiguousarray(rgba[..., :3]), _by_alpha(rgba)
    if mask is None and (background := plain_background(colour)) is not None:
        mask = _unlike(colour, background)
    if mask is None or not mask.any():
        raise InputError(f"{path} must show the object on a plain or transparent background")
    return Cutout(colour, mask)


def _has_arm(device: str, photo: _Photo, mask: Array) -> bool:
    if not runs_out(mask):
        return False
    view = load_perception(device).view(photo)
    within = crop(mask.astype(np.float32), view.box, WINDOW, outside=0) > 0.5
    return bool(view.percept.share(Label.HAND)[within].sum() > ARM * within.sum())


def find_product(device: str, rgba: Array) -> Array:
    """The product's mask in a uint8 RGBA photo. It is empty if there is none."""
    photo = _Photo(np.ascontiguousarray(rgba[..., :3]))
    if (opaque := _by_alpha(rgba)) is not None:
        return main_thing(opaque)
    if (background := plain_background(photo.colour)) is not None:
        if (inner := picture_within(photo.colour, background)) is None:
            mask = _alone_on_plain(device, photo.colour, background)
        else:
            mask = np.zeros(rgba.shape[:2], bool)
            mask[inner] = find_product(device, rgba[inner])
        if not is_backdrop(mask, photo.colour, background) and not _has_arm(device, photo, mask):
            return mask
    centre = Points(np.array([photo.size]) / 2, NO_POINTS)
    found = select_by_points(load_perception(device), photo, centre)
    if found is None or refusal(found):
        return np.zeros(rgba.shape[:2], bool)
    # A photo has one subject, so what touches it is more likely a limb than a neighbour.
    wholes = [one for one in completions(load_sam(device), found, centre) if one.proposal.quality > DISTINCT]
    found = max([found, *wholes], key=lambda one: one.agreement)
    mask = photo.snapped(blur(found.mask, 1) - 0.5, found.view.box)
    return mask | ndimage.binary_fill_holes(mask) & grow(grow(mask, 4), -4)


def corrected(device: str, rgba: Array, mask: Array, point: tuple[int, int], keep: bool) -> Array:
    """A photo's mask with the thing at a point added to it, or taken from it."""
    photo = _Photo(np.ascontiguousarray(rgba[..., :3]))
    box = Box.square((np.array(photo.size) - 1) / 2, max(photo.size))
    sam = load_sam(device)
    proposals = sam.prompt(sam.encode(photo.window(box)), box.to_crop(np.array([point])), [INSIDE])
    things = [(photo.snapped(resize(proposal.logits, WINDOW), box), proposal.quality) for proposal in proposals]
    # Nobody means to take the whole product away, or to add the whole background.
    shares = [(thing & mask).sum() / max(mask.sum(), 1) if not keep else (thing & ~mask).mean() for thing, _ in things]
    thing = things[
        np.argmax([quality - 2 * share * (share > 0.5) for (_, quality), share in zip(things, shares, strict=True)])
    ][0]
    return mask | thing if keep else without_specks(mask & ~grow(thing, 1), 0.02)


def cut_out(photo: Array, mask: Array, side: int) -> Array:
    """A uint8 RGBA square round the product. Colours from inside its fringe are carried out past its edge."""
    centre, size = bounds(mask)
    box = Box.square(centre, FRAMING * size.max())
    colour = crop(photo, box, side, cubic=True)
    alpha = crop(mask.astype(np.float32), box, side, outside=0)
    depth, fringe = distance_transform(alpha > 0.5), FRINGE * side
    thickness = cv2.dilate(depth, np.ones((2 * round(fringe) + 3,) * 2))  # A thin part keeps its middle.
    clean = ramp(depth - np.minimum(fringe, 0.6 * thickness), -0.5, 1) * (depth > 0)
    colour = push_pull(colour.astype(np.float32), clean)
    opacity = ramp(colour[..., 3], 0, 0.85 * photo[..., 3].max())
    return np.dstack([cv2.convertScaleAbs(colour[..., :3]), to_bytes(alpha * (CLEAR + (1 - CLEAR) * opacity))])


def shrunk_for_matting(photo: Array, side: int = 768) -> Array:
    scale = side / max(photo.shape[:2])
    return (
        resize(photo, (max(1, round(photo.shape[1] * scale)), max(1, round(photo.shape[0] * scale))))
        if scale < 1
        else photo
    )
