"""Fitting a skinned hand to joints, mask, depth and normals through a run. Its size gives the scene's scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Hands, Poses
from mvhoi.models.perception.percept import Hand
from mvhoi.scene.depth import SIDE, Depths
from mvhoi.scene.hands.sightings import Sighting, linked
from mvhoi.scene.pose.estimator import RunFit
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.trajectory import softened, solve_trajectory
from mvhoi.vision.hand import LOWER, RIGHT, UPPER, curled
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import slerp, unit
from mvhoi.vision.skinning import KNUCKLE, PARENTS, hand_model, nudged, size_of

# The unknowns at a key frame: a turn, a shift in metres, the log of the size, and the angles.
TURN, SHIFT, GROWTH, ANGLES = slice(0, 3), slice(3, 6), 6, slice(7, 27)
SCALES = np.r_[[0.15] * 3, [0.006] * 3, 0.05, [0.2] * 20]
LIMITS = np.r_[[-np.inf] * 6, -0.5, LOWER.ravel()], np.r_[[np.inf] * 6, 0.5, UPPER.ravel()]
RELAXED = curled(np.full(4, 0.3), 0.03, np.array([-0.1, 0.2, 0.15, 0.1]))

# Standard deviations, in metres and radians
LEAST_JOINT, JOINT_DEPTH = 0.002, 2  # Added to the network's own estimate; and a depth's, over a position's.
SKIN, OUTSIDE, PENETRATION, CONTACT = 0.009, 0.005, 0.005, 0.008
POSTURE = np.array([(0.5, 0.6, 0.5, 0.5), *[(0.15, 0.8, 0.8, 0.8)] * 4])
COUPLING = 0.2  # Of a fingertip's flexion from what its middle joint's implies.
ANGLE_CHANGE, SIZE_CHANGE = 0.07, 0.002  # In a frame, as random walks.

FLESH = np.r_[0.02, 0.017, 0.014, 0.01, 0.008, [0.013, 0.01, 0.009, 0.007] * 4]  # Metres round the bone to each joint.
TOUCHING = 0.016, 0.006  # The gaps over which a sphere comes to count as in contact.


def _first_frames(sightings: Sequence[Sighting], side: int) -> Array:
    """Procrustes analysis of a relaxed hand, mostly by its palm. All get one size, that of their bones."""
    rest = hand_model().skeleton(np.diag([1, 1, 1 if side == RIGHT else -1, 1]), RELAXED)[0]
    seen, weights = np.array([one.joints for one in sightings]), np.where(PARENTS == 0, 1, 0.1)
    lengths = [np.linalg.norm(each - each[..., PARENTS, :], axis=-1).sum(-1) for each in (seen, rest)]
    middle, middles = np.average(rest, 0, weights), np.average(seen, 1, weights)
    left, _, right = np.linalg.svd((seen - middles[:, None]).mT * weights @ (rest - middle))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    axes, frames = left @ right * np.median(lengths[0]) / lengths[1], np.tile(np.eye(4), (len(seen), 1, 1))
    frames[:, :3, :3], frames[:, :3, 3] = axes * (1, 1, 1 if side == RIGHT else -1), middles - axes @ middle
    return frames


def _gaps(spheres: Array, sizes: Array, rotations: Array, cylinder: GeneralisedCylinder) -> Array:
    """Metres from spheres (..., SPHERES, 3) to the object."""
    distances = cylinder.distance((spheres @ rotations).reshape(-1, 3)).reshape(spheres.shape[:-1])
    return distances / sizes[..., None] - hand_model().radii


@dataclass(frozen=True, eq=False)
class _Evidence:
    """One hand's K sightings, stacked. Every array has an axis of 1 for the trial states."""

    frames: Array
    views: Poses
    pixels: Array
    errors: Array  # of the joints, in the object's units
    depths: Array
    skin: Array
    normals: Array
    nearest: Array
    outside: Array

    @classmethod
    def of(cls, sightings: Sequence[Sighting], side: int) -> Self:
        frames, views = _first_frames(sightings, side), Poses.join([one.view for one in sightings])
        errors = np.array([one.hand.errors for one in sightings]) / views.scale[:, None]
        joints, skin, normals, nearest, outside = (
            np.array([getattr(one, name) for one in sightings])
            for name in ("joints", "skin", "normals", "nearest", "outside")
        )
        parts = views.project(joints)[..., :2], errors + LEAST_JOINT * size_of(frames)[:, None], joints[..., 2]
        pixels, errors, depths, skin, normals, nearest = (part[:, None] for part in (*parts, skin, normals, nearest))
        return cls(frames[:, None], views, pixels, errors, depths, skin, normals, nearest, outside)

    def posed(self, states: Array) -> tuple[Array, Array]:
        frames = nudged(self.frames, states[..., TURN], states[..., SHIFT], states[..., GROWTH])
        return frames, states[..., ANGLES].reshape(*states.shape[:2], 5, 4)

    def in_pictures(self, joints: Array) -> list[Array]:
        """The joints against the network's, and against the masks of the hands and of the object that may hide them."""
        pixels = self.views.project(joints.reshape(len(joints), -1, 3))[..., :2].reshape(*joints.shape[:3], 2)
        scale, deeper = self.views.scale[:, None, None], joints[..., 2] - self.depths
        deeper = deeper - np.average(deeper, 2, np.broadcast_to(self.errors**-2, deeper.shape), keepdims=True)
        place = ((pixels + 0.5) * SIDE / WINDOW - 0.5).clip(0, SIDE - 1.001)
        (x, y), (u, v) = np.moveaxis(place.astype(int), -1, 0), np.moveaxis(place % 1, -1, 0)
        keys = np.arange(len(joints))[:, None, None]
        outside = sum(
            self.outside[keys, y + j, x + i] * np.abs(1 - i - u) * np.abs(1 - j - v) for i in (0, 1) for j in (0, 1)
        ) * (np.abs(pixels - WINDOW / 2).max(-1) < WINDOW / 2)
        return [
            softened((pixels - self.pixels) / (scale * self.errors)[..., None]),
            softened(
                np.maximum((joints[..., 2] - self.nearest) / size_of(self.frames)[..., None] + FLESH, 0) / OUTSIDE
            ),
            softened(deeper / self.errors / JOINT_DEPTH),
            softened(outside / scale / size_of(self.frames)[..., None] / OUTSIDE),
        ]


class _SkinOnBones:
    """A point of skin, moved in along its normal by the flesh, lies on the bone that is nearest at the outset."""

    def __init__(self, evidence: _Evidence, joints: Array) -> None:
        self._size = size_of(evidence.frames)[..., None, None]
        inner = evidence.skin[:, 0, :, None] - evidence.normals[:, 0, :, None] * FLESH[:, None] * self._size
        starts, bones = joints[:, :, PARENTS], joints - joints[:, :, PARENTS]
        along = (((inner - starts) * bones).sum(-1) / (np.square(bones).sum(-1) + 1e-9)).clip(0, 1)
        self._bones = np.linalg.norm((inner - starts - along[..., None] * bones) * (1, 1, 0.4), axis=-1).argmin(-1)
        keys, points = np.indices(self._bones.shape)
        self._keys, self._inner = keys, inner[keys, points, self._bones][:, None]
        self._along = along[keys, points, self._bones][:, None, :, None]
        self._axes = unit(bones[keys, 0, self._bones])[:, None]

    def __call__(self, joints: Array) -> Array:
        start, end = (joints[self._keys, :, ends].swapaxes(1, 2) for ends in (PARENTS[self._bones], self._bones))
        off = start + self._along * (end - start) - self._inner
        across = off - self._axes * (off * self._axes).sum(-1, keepdims=True)
        return softened(across / self._size / SKIN, 1) * (self._along > 0)  # The forearm has no bone here.


def _fitted(side: int, sightings: Sequence[Sighting], fit: RunFit) -> tuple[Array, Array]:
    """The frames and angles at the sightings: by the pictures alone, and then also against the object."""
    evidence, places, model = _Evidence.of(sightings, side), [one.place for one in sightings], hand_model()
    stiffness = np.r_[np.zeros(6), 1 / SIZE_CHANGE, np.full(20, 1 / ANGLE_CHANGE)] / np.sqrt(np.diff(places))[:, None]
    rotations = fit.poses.rotation[places, None]

    def posture(angles: Array) -> list[Array]:
        return [(angles - RELAXED) / POSTURE, (angles[..., 1:, 3] - 0.62 * angles[..., 1:, 2]) / COUPLING]

    def rough(states: Array) -> list[Array]:
        frames, angles = evidence.posed(states)
        return [*evidence.in_pictures(model.skeleton(frames, angles)[0]), *posture(angles), states[..., 5] / SKIN / 2]

    start = np.tile(np.r_[np.zeros(7), RELAXED.ravel()], (len(places), 1))
    state = solve_trajectory(start, rough, SCALES, stiffness, LIMITS, 6)[0]
    frames, angles = evidence.posed(state[:, None])
    joints, spheres = model.skeleton(frames, angles)
    skin = _SkinOnBones(evidence, joints)
    touching = ramp(np.abs(_gaps(spheres, size_of(frames), rotations, fit.cylinder)), *TOUCHING)

    def fine(states: Array) -> list[Array]:
        frames, angles = evidence.posed(states)
        joints, spheres = model.skeleton(frames, angles)
        gaps = _gaps(spheres, size_of(frames), rotations, fit.cylinder)
        # The solid may span a hollow, such as a handle's, so the deepest spheres pull no harder than the rest.
        contact = np.tanh(np.minimum(gaps, 0) / PENETRATION) + touching * np.maximum(gaps, 0) / CONTACT
        return [*evidence.in_pictures(joints), *posture(angles), skin(joints), softened(contact)]

    frames, angles = evidence.posed(solve_trajectory(state, fine, SCALES, stiffness, LIMITS, 5)[0][:, None])
    return frames[:, 0], angles[:, 0]


def _between(places: Array, frames: Array, angles: Array) -> tuple[Array, Array]:
    """In every frame from the first of these to the last."""
    if len(places) == 1:
        return frames, angles
    every, sizes, pivot = np.arange(places[0], places[-1] + 1), size_of(frames), hand_model().rig.joints[KNUCKLE]
    knuckles, sizes, angles = (
        make_interp_spline(places, values, 1)(every) for values in (frames[:, :3] @ np.r_[pivot, 1], sizes, angles)
    )
    mirror, out = np.array([1, 1, np.sign(np.linalg.det(frames[0]))]), np.tile(np.eye(4), (len(every), 1, 1))
    turns = Rotation.from_matrix(frames[:, :3, :3] * mirror / size_of(frames)[:, None, None])
    out[:, :3, :3] = slerp(places, list(turns)) * mirror * sizes[:, None, None]
    out[:, :3, 3] = knuckles - out[:, :3, :3] @ pivot
    return out, angles


def fit_hands(run: Sequence[TrackedFrame], fit: RunFit, depths: dict[int, Depths], seen: Sequence[list[Hand]]) -> Hands:
    """`depths`, by their places in the run, and `seen` are those of the key frames."""
    keys = zip(depths, seen, strict=True)
    chains = linked([Sighting.all_in(place, run[place], its, fit.poses[place], depths[place]) for place, its in keys])
    hands = Hands.absent(len(run))
    for (side, chain), fitted in zip(chains, mapped(lambda pair: _fitted(pair[0], pair[1], fit), chains), strict=True):
        frames, angles = _between(np.array([one.place for one in chain]), *fitted)
        span = slice(chain[0].place, chain[-1].place + 1)
        gaps = _gaps(hand_model().skeleton(frames, angles)[1], size_of(frames), fit.poses.rotation[span], fit.cylinder)
        for whole, part in zip(vars(hands).values(), (True, frames, angles, gaps), strict=True):
            whole[span, side] = part
    return hands
