"""Knowing a side of the object again by its print."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvhoi.core.types import Array, Poses, upright_axes
from mvhoi.scene.pose.initialisation import MotionEstimate
from mvhoi.scene.pose.wall import resemblance, unrolled
from mvhoi.vision.fitting.matching import MatchView, match, on_cylinder, pick_points
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.rotations import about_up, rotvec_between, yaw

RECOGNISED = 8  # Matches that agree, for a side to count as one seen before.
# Read as less than this, a return to the same print may be half a turn of a package that is alike on both sides.
FULL_TURN = np.radians((225, 470))
NEARLY_FULL, LEAST_MISS = np.radians((280, 440)), np.radians(12)  # Of a fitted turn.
SAME_WALL = 0.58  # The resemblance that different sides do not reach.
FASTEST = np.radians(27)  # In a frame; no hand that shows a product turns it faster.


def view_angles(rotations: Array) -> Array:
    """(N, N): the angle between the directions from which two pictures see the object."""
    return np.arccos(np.clip(rotations[:, 2] @ rotations[:, 2].T, -1, 1))


def agreeing_spots(fit: Fit, match_views: Sequence[MatchView], probes: int) -> tuple[Array, Array]:
    """For each of the first `probes` pictures: how many spots of the nearest other view turn up, all shifted alike.

    Also gives the change of yaw that would explain each shift.
    """
    nearest = probes + view_angles(fit.poses.rotation)[:probes, probes:].argmin(1)
    wanted = np.zeros((len(match_views),) * 2, bool)
    wanted[nearest, np.arange(probes)] = True
    points = pick_points(match_views, np.unique(nearest).tolist())
    fit = on_cylinder(fit, points, match_views)
    matches = match(fit, points, match_views, wanted, far=True)
    sqrt_information = np.linalg.svd(matches.sqrt_information, compute_uv=False)
    at_corner = sqrt_information[:, 1] > 0.5 * sqrt_information[:, 0]  # Edges would match any side of a box.
    shifts = replace(matches, sqrt_information=np.broadcast_to(np.eye(2), matches.sqrt_information.shape))(fit).values
    votes, turns, across = (
        np.zeros(probes, int),
        np.zeros(probes),
        upright_axes(fit.poses.rotation @ fit.cylinder.rotation)[:, 0],
    )
    for probe in np.unique(matches.picture[at_corner]).tolist():
        its = shifts[(matches.picture == probe) & at_corner]
        alike = np.linalg.norm(its[:, None] - its, axis=2) < 3 * match_views[probe].pixel
        group = its[alike[alike.sum(1).argmax()]]
        votes[probe] = len(group) - 1
        turns[probe] = np.median(group @ across[probe]) / (fit.poses.scale[probe] * fit.cylinder.extent[::2].mean())
    return votes, turns


def closed_by_corners(estimate: MotionEstimate, fit: Fit, match_views: Sequence[MatchView]) -> MotionEstimate | None:
    """If a side comes round again, the reading with its turns stretched to make that exactly one full turn.

    Over plain sides the encoder can lose a quarter of a turn, which is more than matching can pull back.
    """
    keys, poses = estimate.keys, fit.poses[estimate.keys]
    upright = poses.rotation @ fit.cylinder.rotation
    yaws, found = np.unwrap(yaw(upright)), []
    for host in np.unique(np.abs(np.abs(yaws - yaws[0]) - np.radians([[0], [40], [80]])).argmin(1)):
        apart = np.abs(yaws - yaws[host])
        probes = np.flatnonzero((apart > FULL_TURN[0]) & (apart < FULL_TURN[1]) & (keys > keys[host]))
        if len(probes):
            alike = upright[probes] @ about_up(yaws[probes] - yaws[host]) @ fit.cylinder.rotation.T
            trial = replace(fit, poses=Poses.join([replace(poses[probes], rotation=alike), poses[host]]))
            votes, off = agreeing_spots(
                trial, [match_views[key] for key in keys[[*probes, host]].tolist()], len(probes)
            )
            found.append((votes.max(), host, probes[votes.argmax()], off[votes.argmax()]))
    most, first, last, beyond = max(found, default=(0, 0, 0, 0))
    if most < RECOGNISED:
        return None
    read = yaws[last] - yaws[first]
    stretch = (np.sign(read) * 2 * np.pi + beyond) / read
    return estimate.spun_further(yaws[np.arange(len(keys)).clip(first, last)] * (1 - stretch), upright[..., 1])


def closed_by_wall(estimate: MotionEstimate, fit: Fit, match_views: Sequence[MatchView]) -> MotionEstimate | None:
    """Like `with_full_turn` for a finished fit, whose walls can be compared whole where few corners show."""
    keys, upright = estimate.keys, fit.poses.rotation[: len(match_views)] @ fit.cylinder.rotation
    yaws, found = np.unwrap(yaw(upright)), []
    if np.ptp(yaws) < NEARLY_FULL[0]:
        return None
    grey, weight = unrolled(fit, match_views)
    for host in keys:
        apart = np.abs(yaws[host:] - yaws[host])
        if len(probes := host + np.flatnonzero((apart > NEARLY_FULL[0]) & (apart < NEARLY_FULL[1]))):
            alike, moved = resemblance(grey[[host, *probes]], weight[[host, *probes]])
            found.append((alike.max(), host, probes[alike.argmax()], moved[alike.argmax()]))
    most, first, last, shift = max(found, default=(0, 0, 0, 0))
    fitted = yaws[last] - yaws[first]
    if most < SAME_WALL or abs(miss := np.sign(fitted) * 2 * np.pi - shift - fitted) < LEAST_MISS:
        return None
    wanted = yaws[keys] + yaws[keys.clip(first, last)] * miss / fitted
    closed = estimate.spun_further(np.unwrap(yaw(estimate.rotations(None)))[keys] - wanted, upright[keys, :, 1])
    return replace(closed, turns=closed.turns.firm())  # Or the print would pull it short again.


def lurches(rotations: Array, estimate: MotionEstimate) -> bool:
    """Whether fitted rotations go far faster than was read, as when print pushes a false full turn into a gap."""
    fitted, read = (
        np.linalg.norm(rotvec_between(each[:-1], each[1:]), axis=1).max()
        for each in (rotations, estimate.rotations(None))
    )
    return bool(fitted > max(1.8 * read, FASTEST))
