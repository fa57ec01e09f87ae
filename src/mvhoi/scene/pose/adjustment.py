"""The bundle adjustment of one run of frames: which terms it has, which views it matches, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array
from mvhoi.scene.pose.gravity import Gravity
from mvhoi.scene.pose.loop_closure import view_angles
from mvhoi.scene.pose.motion import MotionEstimate
from mvhoi.scene.pose.spin import without_highlights
from mvhoi.scene.pose.terms import smooth_motion
from mvhoi.vision.fitting.matching import MatchView, match, on_cylinder, pick_points
from mvhoi.vision.fitting.solver import Fit, Term, solve
from mvhoi.vision.fitting.terms import (
    DIRECTIONS,
    Matches,
    OnSurface,
    Points,
    Silhouettes,
    lens_prior,
    shape_priors,
    up_axes,
)

MIN_ROUND, MIN_CYLINDRICAL = 0.55, 0.8  # The roundness above which a shape is no box, and above which it is a cylinder.
SILHOUETTE_ITERATIONS, HYPOTHESIS_ITERATIONS, REFINING_ITERATIONS = 5, 7, 8  # Of Levenberg-Marquardt, in each stage.

# Silhouettes. Cauchy scales are in standard deviations.
SILHOUETTE_SIGMA = 1.0  # Pixels of a match view.
CLEAR_SCALE, OCCLUDED_SCALE = 1.2, 0.35  # Where the model extends beyond the mask: away from a hand, and beside one.
HAND_RAMP = 0.02, 0.15  # The values of `MatchView.fingered` over which the first gives way to the second.
PROTRUDING_SCALE = 2.5  # Where the mask extends beyond the model.
PROPAGATED_WEIGHT = 0.4  # Of a mask that optical flow carried. A keyframe's, which SAM segmented, weighs 1.
MAP_WEIGHT = 6  # Of a map keyframe's. Each stands for many frames, and stops a few poor ones from changing the shape.
BORDER = 2  # Pixels of a match view. A silhouette this near the frame's edge is cut off by it, and weighs nothing.
MISFIT_PERCENTILE = 75  # Of the unoccluded residuals, as the measure of how well the shape fits.

# Priors
USUAL_FOCAL, LOG_FOCAL_SIGMA = 1.2, 0.12  # The focal length over the picture's longer side, and the sigma of its log.
UP_SIGMA, UP_SCALE = np.array([0.7, 1, 1]), 1.5  # Of the up axis along the viewer's x, y and z, in its own spreads.
SHAPE_WEIGHT = 4  # Of the shape priors.
SURFACE_SIGMA = 0.025  # A keypoint's distance from the surface, in object units; the object is about 2 long.

# Choosing the keyframes that a frame is matched with
MAX_BASELINE = np.radians(50)  # Between viewing directions.
LOCAL_BASELINE, LOOP_BASELINE = 0.5, 0.7  # The share of it for keyframes in sequence, without and with loop matches.
MAX_KEYFRAME_GAP = 6  # Keyframes, to the furthest of those.
LOOP_MATCHES = 2  # For each frame.
MIN_LOOP_GAP = 10  # Frames. A nearer keyframe is no revisit.
AGE_BONUS = 0.25  # Radians in favour of the oldest keyframe over the newest, as old ones tie the whole clip together.


def _pairs_to_match(rotations: Array, frames: int, hosts: Array, loops: bool) -> Array:
    """(N, N) bool, from host to frame: on each side the nearest keyframe and a wide baseline, and any revisits."""
    angles, wanted = view_angles(rotations), np.zeros((len(rotations),) * 2, bool)
    in_run, in_map = hosts[hosts < frames], hosts[hosts >= frames]
    baseline = MAX_BASELINE * (LOOP_BASELINE if loops else LOCAL_BASELINE)
    for frame in range(frames):
        for side in (in_run[in_run < frame][::-1], in_run[in_run > frame]):
            wanted[side[:1], frame] = True
            widest = np.maximum.accumulate(angles[side, frame])
            wanted[side[widest < baseline][:MAX_KEYFRAME_GAP][-1:], frame] = True
        if loops:
            others = np.r_[in_map, in_run[in_run != frame]]
            ranked = others[np.argsort(angles[others, frame] + AGE_BONUS * np.linspace(0, 1, len(others)))]
            revisits = (ranked >= frames) | (np.abs(ranked - frame) > MIN_LOOP_GAP)
            wanted[ranked[revisits & (angles[ranked, frame] < MAX_BASELINE)][:LOOP_MATCHES], frame] = True
    return wanted


def _silhouettes(views: Sequence[MatchView], estimate: MotionEstimate, size: Array) -> Silhouettes:
    frames, shape = len(estimate.path), (len(views), len(DIRECTIONS))
    weight, fingered = np.full(shape, PROPAGATED_WEIGHT), np.zeros(shape)
    weight[estimate.keyframes], weight[frames:] = 1, MAP_WEIGHT
    for i, view in enumerate(views):
        farthest = (view.outline @ DIRECTIONS.T).argmax(0)
        corners, fingered[i] = view.outline[farthest], view.fingered[farthest]
        weight[i, np.minimum(corners, size - 1 - corners).min(1) < BORDER * view.pixel] = 0
    support, pixel = np.stack([view.reach for view in views]), np.array([view.pixel for view in views])
    scales = np.interp(fingered, HAND_RAMP, (CLEAR_SCALE, OCCLUDED_SCALE))
    scales[np.setdiff1d(np.arange(frames), estimate.in_view)] = OCCLUDED_SCALE
    return Silhouettes(support, SILHOUETTE_SIGMA * pixel, weight, scales, PROTRUDING_SCALE)


@dataclass(frozen=True, eq=False)
class RunProblem:
    """What stays the same while a run is fitted from different initialisations."""

    views: list[MatchView]  # the run's frames, then the map's keyframes
    odometry: MotionEstimate  # as measured, without corrections of spin or loop closure
    gravity: Gravity
    hosts: Array  # the indices of the views that have keypoints
    points: Points
    silhouettes: Silhouettes
    held: Array  # the unknowns that are fixed
    usual_focal: float  # pixels

    @classmethod
    def of(
        cls, views: list[MatchView], odometry: MotionEstimate, gravity: Gravity, held: Array, size: tuple[int, int]
    ) -> Self:
        hosts = np.r_[odometry.keyframes, np.arange(len(odometry.path), len(views))]
        points, silhouettes = pick_points(views, hosts.tolist()), _silhouettes(views, odometry, np.array(size))
        return cls(views, odometry, gravity, hosts, points, silhouettes, held, USUAL_FOCAL * max(size))

    def fit_silhouettes(self, estimate: MotionEstimate, hypotheses: list[Fit]) -> list[Fit]:
        """Each hypothesis fitted without matches, best first."""
        # Silhouettes alone would rotate a wrong shape any way, so only matches may overrule the encoder.
        relative = estimate.relative.tightened()

        def fitted(fit: Fit) -> tuple[Fit, float]:
            terms: list[Term] = [self.silhouettes, relative, *self._priors(fit, estimate)]
            return solve(fit, terms, self.held, SILHOUETTE_ITERATIONS)

        return [fit for fit, _ in sorted(mapped(fitted, hypotheses), key=lambda pair: pair[1])]

    def fit_matches(self, estimate: MotionEstimate, hypotheses: list[Fit], closed: bool) -> Fit:
        """Choose among `fit_silhouettes`' results by matches, then alternate guided matching and adjustment.

        `closed` says that the estimate's loop is closed, so that revisits can be matched from the start.
        """
        fits = [on_cylinder(fit, self.points, self.views) for fit in hypotheses]
        matches = self._match(fits[0], loops=closed, far=True)
        adjusted = mapped(lambda fit: self._adjust(fit, estimate, matches, HYPOTHESIS_ITERATIONS), fits)
        fit = min(adjusted, key=lambda pair: pair[1])[0]
        if MIN_ROUND < fit.cylinder.roundness < MIN_CYLINDRICAL:
            # Rotation from matches depends on their depth, which is uncertain on what is neither box nor cylinder.
            estimate = replace(estimate, relative=(estimate if closed else self.odometry).relative.tightened())
        fit = on_cylinder(fit, self.points, self.views)
        for far in (True, False):
            fit = self._adjust(fit, estimate, self._match(fit, loops=True, far=far), REFINING_ITERATIONS)[0]
        return fit

    def misfit(self, fit: Fit) -> float:
        """The size of the silhouettes' residuals where they are not occluded, in standard deviations."""
        clear = np.ravel(self.silhouettes.hidden) > (CLEAR_SCALE + OCCLUDED_SCALE) / 2
        residuals = np.abs(self.silhouettes(fit).values[clear])
        return float(np.percentile(residuals, MISFIT_PERCENTILE)) if clear.any() else 0.0

    def _match(self, fit: Fit, loops: bool, far: bool) -> Matches:
        pairs = _pairs_to_match(fit.poses.rotation, len(self.odometry.path), self.hosts, loops)
        matches = match(fit, self.points, self.views, pairs, far)
        return without_highlights(matches, fit) if fit.cylinder.roundness > MIN_CYLINDRICAL else matches

    def _adjust(self, fit: Fit, estimate: MotionEstimate, matches: Matches, iterations: int) -> tuple[Fit, float]:
        on_surface = OnSurface(self.points, SURFACE_SIGMA)
        terms: list[Term] = [self.silhouettes, estimate.relative, *self._priors(fit, estimate), matches, on_surface]
        return solve(fit, terms, self.held, iterations)

    def _priors(self, fit: Fit, estimate: MotionEstimate) -> list[Term]:
        fitted_up, up = (
            (fit.poses.rotation[estimate.keyframes] @ fit.cylinder.rotation)[..., 1],
            estimate.orientations.up,
        )
        up = up * np.sign((up * fitted_up).sum(1, keepdims=True))  # Only the axis counts, and not which end is up.
        return [
            up_axes(estimate.keyframes, up, UP_SIGMA * estimate.spreads[:, None], UP_SCALE),
            self.gravity.upright(fit, estimate.rotations),
            self.gravity.still(fit, estimate.path),
            lens_prior(float(np.exp(np.log(fit.poses.scale).mean())) / self.usual_focal, LOG_FOCAL_SIGMA),
            *smooth_motion(estimate.rotations),
            *shape_priors(fit.cylinder, SHAPE_WEIGHT),
        ]
