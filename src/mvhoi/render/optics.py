"""What a lens and a shutter do to a moving product. Blurs are sigmas in pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array, Poses, Track
from mvhoi.vision.image import blur, mix, ramp

# Translation is a convolution, and rotation is a mean over moments of the exposure.
LARGEST_ROTATION = 1.2  # Radians between a frame's neighbours. More is taken for a jump, and is not blurred.
MOST_MOMENTS = 5
MOMENT_PIXELS, MOMENT_SIGMAS = 1.5, 2  # The surface's motion per moment: pixels or sigmas of lens blur, the larger.
LEAST_STREAK = 1  # Pixels of translation, up to which there is no convolution.
STREAK_SAMPLES = 8  # Along the kernel's line, per pixel of its radius.

LENS_SHARE = 0.75  # Of the measured blur. Cameras sharpen texture, and encoding will soften it again.
PHOTO_BLUR = 0.9  # In a photo's own pixels, resampling included.
SUPERSAMPLED_SCALE = 350  # Pixels per product unit. Above it, the lens's blur hides aliasing without supersampling.
LEAST_BLUR, LEAST_SUPERSAMPLED_BLUR = 0.6, 0.3
SILHOUETTE_BLUR = 0.65  # The least at the silhouette, which the photos' own blur does not antialias.
SILHOUETTE_ALPHA = 1, 0.9  # The alphas over which that fades in.


def _streak(shift: Array) -> Array:
    """A kernel: an antialiased line along a shift in pixels."""
    radius = int(np.abs(shift).max() / 2) + 1
    x, y = (np.outer(shift, np.linspace(-0.5, 0.5, STREAK_SAMPLES * radius)) + radius)[:, :, None]
    cells = np.arange(2 * radius + 1)
    kernel = np.maximum(1 - np.abs(y - cells), 0).T @ np.maximum(1 - np.abs(x - cells), 0)
    return (kernel / kernel.sum()).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Exposure:
    """The product while the shutter is open for one frame."""

    pose: Poses
    shift: Array  # in pixels
    rotvec: Array
    lens: float

    @classmethod
    def of(cls, track: Track, poses: Poses, index: int) -> Self:
        near = [i for i in (index - 1, index + 1) if 0 <= i < len(track.seen) and track.seen[i]]
        # A jump of half the product's length is a cut, not motion.
        near = [i for i in near if np.abs(poses.centre[i] - poses.centre[index]).max() < poses.scale[index]]
        first, last = min([index, *near]), max([index, *near])
        share = track.look.shutter[index] / max(last - first, 1)
        rotvec = Rotation.from_matrix(poses.rotation[last] @ poses.rotation[first].T).as_rotvec()
        rotvec *= share * (np.linalg.norm(rotvec) < LARGEST_ROTATION)
        return cls(poses[index], (poses.centre[last] - poses.centre[first]) * share, rotvec, track.look.blur[index])

    @property
    def spread(self) -> float:
        """The pixels by which blur reaches past the sharp outline."""
        return float(3 * self.lens + np.abs(self.shift).max())

    def of_drawing(self, draw: Callable[[Poses, int], Array], photo_scale: float) -> Array:
        """`draw` gives premultiplied light for a pose and a supersampling. The photos have this many pixels a unit."""
        scale = self.pose.scale[0]
        travel = np.linalg.norm(self.rotvec) * scale
        moments = int(np.clip(travel / max(MOMENT_PIXELS, MOMENT_SIGMAS * self.lens), 1, MOST_MOMENTS))
        turns = Rotation.from_rotvec(np.outer((np.arange(moments) + 0.5) / moments - 0.5, self.rotvec)).as_matrix()
        samples = 2 if scale < SUPERSAMPLED_SCALE and moments < 3 else 1
        sharp = np.mean([draw(replace(self.pose, rotation=turn @ self.pose.rotation), samples) for turn in turns], 0)
        # The photos bring a blur of their own, and the variances add.
        missing = max((LENS_SHARE * self.lens) ** 2 - (PHOTO_BLUR * scale / photo_scale) ** 2, 0) ** 0.5
        layer = blur(sharp, max(missing, LEAST_SUPERSAMPLED_BLUR if samples > 1 else LEAST_BLUR))
        if missing < SILHOUETTE_BLUR:
            soft = blur(sharp, SILHOUETTE_BLUR)
            layer = mix(layer, soft, ramp(soft[..., 3], *SILHOUETTE_ALPHA))
        return cv2.filter2D(layer, -1, _streak(self.shift)) if np.abs(self.shift).max() > LEAST_STREAK else layer
