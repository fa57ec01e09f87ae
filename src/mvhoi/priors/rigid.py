"""Rigid pose transfer: the product follows the old object's poses, scaled and placed to suit the grip."""

import numpy as np
from scipy.special import softmax

from mvhoi.core.types import GRIP_BANDS, Y_UP, Array, Poses, Product, TargetPoses, Track, upright_axes
from mvhoi.priors.protocol import Adjustments, Prior, SwapJob
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import about_up

# Contact is a share of `Track.grip`. A level is a height, from -1 at an object's base to 1 at its top.

# Size
TALLEST = 1.35  # Times the old object's height; a thin product would otherwise tower over the hand.
WIDEST = 1.25  # Times its width, for a product that is held by a narrow part.
PINCH_CONTACT, PINCH_BANDS = 0.1, 2  # With this contact in as many bands at each end, it is held between its ends.
TALLEST_PINCHED = 1.04  # It then has to fit between the fingers.
CONTACT_PRIOR = 0.02  # Added to each band, so that without contact all count alike.
LEAST_HALF_WIDTH = 0.02  # Product units, for a band that has no vertices on one side.

# Height in the hand
VALLEY, SECOND_GRIP_RISE = 0.3, 0.01  # A second grip: contact falls under this share of its peak, then rises this much.
BASE_CONTACT = 0.15, 0.28  # In the lowest band. Over these, the level that stays in place moves to the base.
NEARLY_AS_TALL = 0.7, 0.78  # New over old height. Over these, the product may rise until the tops are level.
PALM_CONTACT = 0.33, 0.25  # In the lowest band. It may not rise from a palm, whose occluded part would show.
BASE_QUANTILE, BASE_QUANTILE_RISE = 0.3, 0.2  # Of contact: the highest its base goes, and how much more if it may rise.
FINGERTIP_QUANTILE = 0.95  # Of contact: where the fingers end.
COVERED = -0.2  # The level that they may reach on a short product.
RAISED = 0.7  # The most that it is raised to clear them, in its own half heights.

ONE_SIDED = 0.25, 0.8  # Of `Track.grip_side`. Over these, a narrower product moves over to the hand.
NEAREST_CAMERA = 0.7  # The product's radius over the camera's distance, at most, so that the camera stays outside it.
VIEW_SHARPNESS = 6  # Inverse temperature of the softmax over the cosines between the view and each photo's.


def _half_widths(product: Product, rotation: Array) -> Array:
    """(GRIP_BANDS,) the product's half width in each band of its height. A handle, on one side only, does not count."""
    x, y, _ = (product.vertices @ rotation.T).T
    band = np.clip((y / product.extent[1] + 1) / 2 * GRIP_BANDS, 0, GRIP_BANDS - 1).astype(int)
    reach = np.zeros((2, GRIP_BANDS))
    np.maximum.at(reach, ((x > 0).astype(int), band), np.abs(x))
    return np.maximum(reach.min(0), LEAST_HALF_WIDTH)


def _size(track: Track, half_widths: Array, half_height: float) -> float:
    """The scale that makes it as wide as the old object where the fingers are, unless that is too bulky or too tall."""
    at_fingers = np.average(half_widths[1:-1], weights=track.grip[1:-1] + CONTACT_PRIOR)
    pinched = min(track.grip[:PINCH_BANDS].sum(), track.grip[-PINCH_BANDS:].sum()) > PINCH_CONTACT
    tallest = (TALLEST_PINCHED if pinched else TALLEST) * track.extent[1]
    return float(min(track.extent[0] / at_fingers, WIDEST * track.extent[0] / half_widths.max(), tallest / half_height))


def _main_grip(grip: Array) -> Array:
    """The histogram's main mode alone, since a short product between two hands would be held by neither."""
    main, peak = grip.copy(), grip.argmax()
    for slope in (main[peak:], main[peak::-1]):
        rising_again = (np.diff(slope) > SECOND_GRIP_RISE) & (slope[:-1] < VALLEY * slope[0])
        slope[1:] *= rising_again.cumsum() == 0
    return main / max(main.sum(), 1e-9)


def _held_level(grip: Array) -> float:
    """The level at which both objects coincide: the contact's centroid, or the base if a hand bears that."""
    centroid = grip @ ((np.arange(GRIP_BANDS) + 0.5) * 2 / GRIP_BANDS - 1)
    return float(centroid + (-1 - centroid) * ramp(grip[0], *BASE_CONTACT))


def _lift(grip: Array, old: float, new: float) -> float:
    """How far up the product's centre goes, given both half heights. A short one must not sink into the fingers."""
    held = _held_level(grip) * (old - new)
    if not grip.any():
        return held
    # Up at the old object's top, the product hides background that would have to be inpainted.
    may_rise = ramp(new / old, *NEARLY_AS_TALL) * ramp(grip[0], *PALM_CONTACT)
    quantiles = BASE_QUANTILE + BASE_QUANTILE_RISE * may_rise, FINGERTIP_QUANTILE
    base, fingertips = np.interp(quantiles, np.r_[0, grip.cumsum()], np.linspace(-old, old, GRIP_BANDS + 1))
    highest = min((old - new) * may_rise, base + new)  # Its base stays among the fingers.
    return float(held + np.clip(fingertips - held - COVERED * new, 0, max(min(highest - held, RAISED * new), 0)))


def _towards_hand(track: Track, half_sides: Array) -> Array:
    """(T, 2) pixels: a narrower product, of this half width and depth, moves over to a hand that holds one side."""
    axes = upright_axes(track.poses.rotation)
    # Each object's half width in the picture, taking its cross-section for an ellipse.
    across = np.einsum("ti,tij->tj", axes[:, 0] * Y_UP, track.poses.rotation[:, :2, ::2])
    old, new = (np.linalg.norm(across * sides, axis=1) for sides in (track.extent[::2], half_sides))
    one_sided = np.sign(track.grip_side) * ramp(np.abs(track.grip_side), *ONE_SIDED)
    return axes[:, 0] * (one_sided * np.maximum(old - new, 0) * track.poses.scale)[:, None]


def rigid_poses(track: Track, product: Product, adjustments: Adjustments) -> TargetPoses:
    """The product keeps its proportions, is as wide as the grip, and has its held part where the old one's was."""
    rotation, half_height = about_up(np.radians(adjustments.turn)), product.extent[1]
    widths, depths = _half_widths(product, rotation), _half_widths(product, about_up(np.pi / 2) @ rotation)
    size = _size(track, widths, half_height) * adjustments.scale
    origin = np.array([0, _lift(_main_grip(track.grip), track.extent[1], size * half_height), 0])
    start = track.poses[track.at]
    origin += np.r_[np.array(adjustments.offset) * Y_UP / start.scale[0], 0] @ start.rotation[0]
    poses = track.poses.of_part(rotation, origin, size)
    centre = poses.centre + _towards_hand(track, size * np.median([widths, depths], 1))
    perspective = np.minimum(np.abs(poses.perspective), NEAREST_CAMERA / product.radius)
    poses = Poses(poses.rotation, centre, np.abs(poses.scale), perspective)
    cosines = poses.rotation[:, 2] @ product.views.rotation[: len(product.photos), 2].T
    return TargetPoses(poses, softmax(VIEW_SHARPNESS * cosines, axis=1) * track.seen[:, None])


class RigidPrior(Prior):
    """Stands the product in the old object's fitted poses."""

    def poses(self, job: SwapJob) -> TargetPoses:
        return rigid_poses(job.track, job.product, job.adjustments)
