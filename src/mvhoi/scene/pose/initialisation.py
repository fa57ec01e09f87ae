"""Initial poses and shape hypotheses for bundle adjustment, from the odometry and the silhouettes."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, percentile_filter

from mvhoi.core.types import Y_UP, Array, Poses, upright_axes
from mvhoi.scene.pose.motion import MotionEstimate
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder, cross_section
from mvhoi.vision.fitting.matching import MatchView
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.rotations import about_up, yaw

# Occlusion only ever shortens a silhouette, so its length is filtered towards its upper values.
ENVELOPE_PERCENTILE = 70
ENVELOPE_WINDOW, ENVELOPE_SIGMA = 15, 4  # Frames, of the percentile filter and of the Gaussian after it.

# Shape hypotheses
BOX, CYLINDER = 0.1, 0.95  # Their roundness.
BOX_DEPTH, DEPTH_WEIGHT = 0.5, 0.25  # The prior's depth over width at roundness 0, rising to 1; and its weight.
YAW_OFFSETS = np.radians(np.arange(-45, 45, 7.5))  # Tried, from the yaw at which the encoder sees a box's faces.
YAW_COST = 0.01  # For each radian of offset, against the mean error of the width over the height.
DISTINCT_YAW = np.radians(14)  # A box whose best offset is larger is a hypothesis of its own.
AMBIGUOUS_ASPECT = 0.55, 0.9  # Depth over width that may be an oval section, or a circular one with a handle.


def _upright_boxes(views: Sequence[MatchView], rotations: Array) -> tuple[Array, Array]:
    """Each silhouette's centre, and its half size across and along the object's up axis, in pixels."""
    axes = upright_axes(rotations)
    upright = [view.outline @ pair.T for view, pair in zip(views, axes, strict=True)]
    low, high = np.array([points.min(0) for points in upright]), np.array([points.max(0) for points in upright])
    return np.einsum("ni,nij->nj", (low + high) / 2, axes), np.maximum((high - low) / 2, 1)


def _upper_envelope(values: Array) -> Array:
    upper = percentile_filter(values, ENVELOPE_PERCENTILE, ENVELOPE_WINDOW, mode="nearest")
    return gaussian_filter1d(upper, ENVELOPE_SIGMA, mode="nearest")


def place(
    cylinder: GeneralisedCylinder, estimate: MotionEstimate, views: Sequence[MatchView], rotations: Array, focal: float
) -> Fit:
    """Translate and scale a cylinder with these rotations onto each silhouette."""
    centre, half = _upright_boxes(views, rotations @ cylinder.rotation)
    seen = (cylinder.vertices - cylinder.origin) @ rotations.mT
    along = (seen[..., :2] * Y_UP @ upright_axes(rotations @ cylinder.rotation).mT)[..., 1].max(1)
    scale = estimate.interpolated(_upper_envelope((half[:, 1] / along)[estimate.in_view]))
    centre = estimate.path + estimate.interpolated((centre - estimate.path)[estimate.in_view])
    centre = centre - (rotations @ cylinder.origin)[:, :2] * Y_UP * scale[:, None]
    return Fit(Poses(rotations, centre, scale, scale / focal), cylinder, np.empty(0))


def _cross_section(widths: Array, yaws: Array, roundness: float) -> tuple[Array, float]:
    return cross_section(widths, yaws, roundness, BOX_DEPTH + (1 - BOX_DEPTH) * roundness, DEPTH_WEIGHT)


def shape_hypotheses(estimate: MotionEstimate, views: Sequence[MatchView], focal: float) -> list[Fit]:
    """A box at the encoder's yaw, and a round shape and a box at the yaws that best explain the silhouettes' widths."""
    rotations = estimate.rotations
    half = _upright_boxes(views, rotations)[1][estimate.in_view]
    widths, yaws = half[:, 0] / _upper_envelope(half[:, 1]), yaw(rotations)[estimate.in_view]
    face_yaw = estimate.face_yaw(rotations)

    def best_yaw(roundness: float) -> float:
        return min(
            face_yaw + YAW_OFFSETS,
            key=lambda front: _cross_section(widths, yaws - front, roundness)[1] + YAW_COST * abs(front - face_yaw),
        )

    hypotheses = [(BOX, face_yaw), (CYLINDER, best_yaw(CYLINDER))]
    if abs((box_yaw := best_yaw(BOX)) - face_yaw) > DISTINCT_YAW:
        hypotheses.append((BOX, box_yaw))
    fits = []
    for roundness, front in hypotheses:
        front += np.pi / 2 * np.round((yaws[0] - front) / (np.pi / 2))  # The first frame shows the front.
        (width, depth), _ = _cross_section(widths, yaws - front, roundness)
        sections = [(width, depth)]
        if roundness == CYLINDER and AMBIGUOUS_ASPECT[0] < min(width, depth) / max(width, depth) < AMBIGUOUS_ASPECT[1]:
            sections.append((min(width, depth),) * 2)
        for width, depth in sections:
            unit = max(width, depth, 1)
            cylinder = GeneralisedCylinder.plain(width / unit, 1 / unit, depth / unit, roundness)
            fits.append(place(cylinder, estimate, views, rotations @ about_up(front), focal))
    return fits
