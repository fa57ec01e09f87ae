"""A new grip: the fitted fingers open or close until they touch the product as they touched the old object."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from mvhoi.core.types import SPHERES, Array, Hands, Track
from mvhoi.priors.contacts import KEPT_GAP, Contacts
from mvhoi.priors.placement import Placement
from mvhoi.vision.fitting.trajectory import solve_trajectory
from mvhoi.vision.hand import LOWER, UPPER
from mvhoi.vision.image import ramp
from mvhoi.vision.skinning import hand_model, nudged

# The unknowns are changes: a turn of the wrist, a shift in metres, and the angles. These are their standard deviations.
CHANGE = np.r_[[0.06] * 3, [0.005] * 3, 0.2, 0.2, 0.2, 0.2, [0.05, 0.2, 0.2, 0.15] * 4]
FARTHEST = 1.1  # Of those, as a root mean square.
STEADY = 0.06  # Of those, in a frame.
NEIGHBOURS = 0.08  # Radians between the changes of fingers side by side, whose pixels would tear apart.
CONTACT = 0.003  # Metres
FADE = 3  # Frames
FITS = 0.002, 0.004  # The mean metres of new miss, over which a hand comes to be moved at all.


def _changed(frames: Array, angles: Array, changes: Array) -> tuple[Array, Array]:
    angles = (angles + changes[..., 6:].reshape(*changes.shape[:-1], 5, 4)).clip(LOWER - 0.1, UPPER + 0.1)
    return nudged(frames, changes[..., :3], changes[..., 3:6]), angles


def _one_hand(
    track: Track, side: int, contacts: Contacts, placement: Placement, moments: Array, runs_on: Array
) -> tuple[Array, Array]:
    """The changes (K, 26), and the metres (K,) by which the hand still misses."""
    frames, angles = (each[moments, side, None] for each in (track.hands.frames, track.hands.angles))
    gaps = track.hands.gaps[moments, side, None]
    to_object = track.poses.rotation[moments, None] * track.metres

    def distances(changes: Array) -> Array:
        return placement.distances(hand_model().skeleton(*_changed(frames, angles, changes))[1] @ to_object)

    def residuals(changes: Array) -> list[Array]:
        fingers = changes[..., 10:].reshape(*changes.shape[:2], 4, 4)
        return [
            *contacts.residuals(distances(changes), CONTACT),
            changes / CHANGE,
            np.diff(fingers, axis=2) / NEIGHBOURS,
        ]

    changes = np.zeros((len(moments), len(CHANGE)))
    misses, touching = contacts.misses(distances(changes[:, None])), contacts.weights.max(-1)[:, 0]
    misses -= contacts.misses(contacts.reach + gaps - gaps.clip(*KEPT_GAP))  # So much was amiss with the old object.
    if share := ramp(misses @ touching / max(touching.sum(), 1), *FITS):
        stiffness = (runs_on / np.sqrt(np.diff(moments)))[:, None] / (STEADY * CHANGE)
        changes = share * solve_trajectory(changes, residuals, CHANGE, stiffness, rounds=6)[0]
        # Pixels cannot be bent very far, however little that leaves the fingers touching.
        changes /= np.maximum(np.sqrt(np.square(changes / CHANGE).mean(1, keepdims=True)) / FARTHEST, 1)
    return changes, contacts.misses(distances(changes[:, None]))


def regrip(track: Track, placement: Placement, moments: Array, runs_on: Array) -> tuple[Hands, Array]:
    """The hands in every frame, and the metres (K,) by which they still miss the product at the moments."""
    hands, contacts = track.hands, Contacts.of(track, moments)
    if not hands.present.any():
        return hands, contacts.misses(placement.distances(contacts.centres))
    frames, angles, strain = hands.frames.copy(), hands.angles.copy(), np.zeros(len(moments))
    for side in np.flatnonzero(hands.present.any(0)).tolist():
        own = Contacts(*(part[:, :, side * SPHERES : (side + 1) * SPHERES] for part in vars(contacts).values()))
        changes, misses = _one_hand(track, side, own, placement, moments, runs_on)
        strain = np.maximum(strain, misses)
        if changes.any():
            # Where the fit of a hand begins or ends, its pixels must not jump.
            fitted = minimum_filter1d((hands.present[:, side] | ~track.seen).astype(float), 2 * FADE + 1)
            every = at_every_frame(moments, changes, len(frames)) * uniform_filter1d(fitted, 2 * FADE + 1)[:, None]
            frames[:, side], angles[:, side] = _changed(frames[:, side], angles[:, side], every)
    return replace(hands, frames=frames, angles=angles), strain


def at_every_frame(moments: Array, values: Array, count: int) -> Array:
    """Linear interpolation of values (K, ...)."""
    return make_interp_spline(moments, values, min(1, len(moments) - 1))(np.arange(count).clip(*moments[[0, -1]]))
