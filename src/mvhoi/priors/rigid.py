"""Standing the new product where the old object is."""

import numpy as np
from scipy.special import softmax

from mvhoi.core.types import GRIP_BANDS, Y_UP, Array, Poses, Product, TargetPoses, Track, upright_axes
from mvhoi.priors.protocol import Adjustments, Prior, SwapJob
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import about_up

TALLEST = 1.35  # Times the old object's height; a thin product would otherwise tower over the hand.
WIDEST = 1.25  # Times its width, for a product that is held by a narrow part.
COVERED, RAISED = -0.2, 0.7  # The level that fingers may reach on a short product, and the most that it is raised.


def _girths(product: Product, turn: Array) -> Array:
    """(GRIP_BANDS,) the product's half width in each band of its height. A handle, on one side only, does not count."""
    x, y, _ = (product.vertices @ turn.T).T
    band = np.clip((y / product.extent[1] + 1) / 2 * GRIP_BANDS, 0, GRIP_BANDS - 1).astype(int)
    reach = np.zeros((2, GRIP_BANDS))
    np.maximum.at(reach, ((x > 0).astype(int), band), np.abs(x))
    return np.maximum(reach.min(0), 0.02)


def _size(track: Track, girths: Array, height: float) -> float:
    """As wide as the old object where the fingers are, unless that makes it too bulky or too tall."""
    at_fingers = np.average(girths[1:-1], weights=track.grip[1:-1] + 0.02)
    pinched = min(track.grip[:2].sum(), track.grip[-2:].sum()) > 0.1  # Hands bear on both ends, so it cannot be taller.
    tallest = (1.04 if pinched else TALLEST) * track.extent[1]
    return float(min(track.extent[0] / at_fingers, WIDEST * track.extent[0] / girths.max(), tallest / height))


def _main_grip(grip: Array) -> Array:
    """Without a second hand further along, since a product between the two would be held by neither."""
    main, peak = grip.copy(), grip.argmax()
    for way in (main[peak:], main[peak::-1]):
        rising_again = (np.diff(way) > 0.01) & (way[:-1] < 0.3 * way[0])
        way[1:] *= rising_again.cumsum() == 0
    return main / max(main.sum(), 1e-9)


def _held_at(grip: Array) -> float:
    """The level that stays in place, from -1 (the base, if a hand bears it) to 1."""
    middle = grip @ ((np.arange(GRIP_BANDS) + 0.5) * 2 / GRIP_BANDS - 1)
    return float(middle + (-1 - middle) * ramp(grip[0], 0.15, 0.28))


def _lift(grip: Array, old: float, new: float) -> float:
    """How far up the product's centre goes, given both half heights. A short one must not sink into the fingers."""
    held = _held_at(grip) * (old - new)
    if not grip.any():
        return held
    # One that is nearly as tall may go up to the old top, where it hides background that would have to be made up.
    # Not so from a palm, whose cut edge would show.
    free = ramp(new / old, 0.7, 0.78) * ramp(grip[0], 0.33, 0.25)
    base, reach = np.interp((0.3 + 0.2 * free, 0.95), np.r_[0, grip.cumsum()], np.linspace(-old, old, GRIP_BANDS + 1))
    highest = min((old - new) * free, base + new)  # Its base stays among the fingers.
    return float(held + np.clip(reach - held - COVERED * new, 0, max(min(highest - held, RAISED * new), 0)))


def _towards_hand(track: Track, half_sides: Array) -> Array:
    """(T, 2) pixels: a narrower product moves over to a hand that holds it by one side."""
    axes = upright_axes(track.poses.rotation)
    # Each object's half width in the picture, taking its cross-section for an ellipse.
    across = np.einsum("ti,tij->tj", axes[:, 0] * Y_UP, track.poses.rotation[:, :2, ::2])
    old, new = (np.linalg.norm(across * sides, axis=1) for sides in (track.extent[::2], half_sides))
    one_sided = np.sign(track.grip_side) * ramp(np.abs(track.grip_side), 0.25, 0.8)
    return axes[:, 0] * (one_sided * np.maximum(old - new, 0) * track.poses.scale)[:, None]


def rigid_poses(track: Track, product: Product, adjustments: Adjustments) -> TargetPoses:
    """The product keeps its proportions, is as wide as the grip, and has its held part where the old one's was."""
    turn, height = about_up(np.radians(adjustments.turn)), product.extent[1]
    widths, depths = _girths(product, turn), _girths(product, about_up(np.pi / 2) @ turn)
    size = _size(track, widths, height) * adjustments.scale
    origin = np.array([0, _lift(_main_grip(track.grip), track.extent[1], size * height), 0])
    start = track.poses[track.at]
    origin += np.r_[np.array(adjustments.offset) * Y_UP / start.scale[0], 0] @ start.rotation[0]
    poses = track.poses.of_part(turn, origin, size)
    centre = poses.centre + _towards_hand(track, size * np.median([widths, depths], 1))
    # The camera never enters the product, however large it is made.
    nearest = 0.7 / np.linalg.norm(product.vertices, axis=1).max()
    poses = Poses(poses.rotation, centre, np.abs(poses.scale), np.minimum(np.abs(poses.perspective), nearest))
    facing = poses.rotation[:, 2] @ product.views.rotation[: len(product.photos), 2].T
    return TargetPoses(poses, softmax(6 * facing, axis=1) * track.seen[:, None])


class RigidPrior(Prior):
    """Stands the product in the old object's fitted poses."""

    def poses(self, job: SwapJob) -> TargetPoses:
        return rigid_poses(job.track, job.product, job.adjustments)
