"""Rigid pose transfer: the product follows the old object's poses, at its own size and in a grip that fits."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from mvhoi.core.types import Y_UP, Array, Poses, Product, TargetPoses, Track, stretches
from mvhoi.priors.placement import place
from mvhoi.priors.protocol import Adjustments, Prior, SwapJob
from mvhoi.priors.regrip import at_every_frame, regrip
from mvhoi.vision.rotations import about_up

STRIDE = 4  # Frames between the moments at which contact is solved.
NEAREST_CAMERA = 0.7  # The product's radius over the camera's distance, at most, so that the camera stays outside it.
VIEW_SHARPNESS = 6  # Inverse temperature of the softmax over the cosines between the view and each photo's.


def _moments(track: Track) -> tuple[Array, Array]:
    """Some of the frames in which the object is seen, and whether each leads to the next without a break."""
    ends = np.ravel([*stretches(track.seen), *stretches(track.seen & track.support.any(1))])
    moments = np.union1d(np.flatnonzero(track.seen)[::STRIDE], ends)
    return moments, np.diff(np.cumsum(~track.seen)[moments]) == 0


def photo_weights(product: Product, poses: Poses, seen: Array) -> Array:
    cosines = poses.rotation[:, 2] @ product.views.rotation[: len(product.photos), 2].T
    return softmax(VIEW_SHARPNESS * cosines, axis=1) * seen[:, None]


def rigid_poses(track: Track, product: Product, adjustments: Adjustments) -> TargetPoses:
    (moments, runs_on), count, old = _moments(track), len(track.seen), track.poses
    known = adjustments.height / (2 * product.extent[1]) if adjustments.height else product.measured * product.metres
    placement = place(
        track, product, about_up(np.radians(adjustments.turn)), known, adjustments.scale, moments, runs_on
    )
    offset = np.r_[np.array(adjustments.offset) * Y_UP / old.scale[track.at], 0] @ old.rotation[track.at]
    placement = replace(placement, origins=placement.origins + offset * track.metres)
    hands, strain = regrip(track, placement, moments, runs_on)

    origins = at_every_frame(moments, placement.origins[:, 0], count) / track.metres
    poses = old.of_part(placement.axes, origins, placement.size.item() / track.metres)
    perspective = np.minimum(np.abs(poses.perspective), NEAREST_CAMERA / product.radius)
    poses = Poses(poses.rotation, poses.centre, np.abs(poses.scale), perspective)
    return TargetPoses(
        poses,
        photo_weights(product, poses, track.seen),
        depths=(old.rotation[:, 2] * origins).sum(1),
        hands=hands,
        strain=at_every_frame(moments, strain, count) * track.seen,
    )


class RigidPrior(Prior):
    """Stands the product in the old object's fitted poses."""

    def poses(self, job: SwapJob) -> TargetPoses:
        return rigid_poses(job.track, job.product, job.adjustments)
