"""The user's keyframes, laid over any prior's poses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.edits import Keyframe
from mvhoi.core.types import Y_UP, Array, Poses, Product, TargetPoses, Track
from mvhoi.priors.rigid import NEAREST_CAMERA, photo_weights

_TO_SPACE = np.r_[Y_UP, 1]


class Corrections:
    """In each frame a shift, a rotation vector and a log size, in the product's own axes and units."""

    def __init__(self, keyframes: Sequence[Keyframe], target: TargetPoses, track: Track) -> None:
        self._target, self._track, self._values = target, track, np.zeros((len(track.seen), 7))
        if keyframes:
            keyed = np.array([self._own(key) for key in keyframes])
            place = np.interp(np.arange(len(track.seen)), [key.frame for key in keyframes], np.arange(len(keyed)))
            before, share = place.astype(int), (place % 1)[:, None]
            eased = share**2 * (3 - 2 * share)
            self._values = (1 - eased) * keyed[before] + eased * keyed[np.minimum(before + 1, len(keyed) - 1)]

    def _view(self, frame: int) -> tuple[Array, float]:
        """The rotation and the scale in the nearest frame that has them."""
        seen = np.flatnonzero(self._track.seen)
        nearest = seen[np.abs(seen - frame).argmin()]
        return self._target.poses.rotation[nearest], self._target.poses.scale[nearest]

    def _own(self, key: Keyframe) -> Array:
        rotation, scale = self._view(key.frame)
        shift = np.r_[key.offset, key.nearer] * _TO_SPACE / scale
        return np.r_[shift @ rotation, np.radians(key.rotation) @ rotation, np.log(key.scale)]

    def at(self, frame: int) -> Keyframe:
        """The keyframe that would leave this frame as it is."""
        (rotation, scale), values = self._view(frame), self._values[frame]
        right, down, nearer = (rotation @ values[:3] * _TO_SPACE * scale).round(3)
        pitch, yaw, roll = np.degrees(rotation @ values[3:6]).round(3)
        return Keyframe(frame, (right, down), nearer, (pitch, yaw, roll), np.exp(values[6]).round(4))

    def applied(self, product: Product) -> TargetPoses:
        """The fingers stay where the prior put them, so that the user fits the product to what they see."""
        target, old = self._target, self._target.poses
        if not self._values.any():
            return target
        shift, size = (
            (old.rotation @ self._values[:, :3, None])[..., 0] * old.scale[:, None],
            np.exp(self._values[:, 6]),
        )
        poses = Poses(
            old.rotation @ Rotation.from_rotvec(self._values[:, 3:6]).as_matrix(),
            old.centre + shift[:, :2] * Y_UP,
            old.scale * size,
            np.minimum(old.perspective * size, NEAREST_CAMERA / product.radius),
        )
        depths = shift[:, 2] / self._track.poses.scale + (0 if target.depths is None else target.depths)
        weights = (
            photo_weights(product, poses, self._track.seen) if self._values[:, 3:6].any() else target.photo_weights
        )
        return replace(target, poses=poses, photo_weights=weights, depths=depths, strain=None)
