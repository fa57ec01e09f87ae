"""The likeliest body and cameras. A few forms and aims are fitted roughly, and the best of them finely."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array, Box, Poses
from mvhoi.models.photos.impression import Impression
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.product.cameras.handles import by_handles
from mvhoi.product.cameras.registration import registered
from mvhoi.product.cameras.sides import checked_angles
from mvhoi.product.kinds import Usual
from mvhoi.product.shape.aims import Aims, tilts_seen
from mvhoi.product.shape.evidence import SIDE, Evidence, Sight, map_box, overlap
from mvhoi.product.shape.forms import HABITS, Term, form_priors
from mvhoi.product.shape.hypotheses import Hypothesis, form_odds, hypotheses, is_relief, relief_aims
from mvhoi.product.shape.solid import ACROSS, Solid
from mvhoi.product.shape.start import first_fit
from mvhoi.product.silhouettes import body_of
from mvhoi.vision.fitting.solver import solve
from mvhoi.vision.masks import bounds

ROUGH, FINE = ((4, 4), (1.8, 4)), ((1, 6),)  # For each pass: the outlines' sigma over its usual one, and the rounds.
MISFIT_COST = 150  # For each unit of IoU in a photo.
FITS = 0.9  # The IoU under which the unlikely forms are tried too.
OPEN = 0.45  # The probability from which a round product is hollowed.
REGISTERED_SIGMAS = 0.01, 0.02  # Of the azimuth and the up axis that the photos' shared print gives.


@dataclass(frozen=True, eq=False)
class Shape:
    solid: Solid
    poses: Poses  # in the cut-outs
    bodies: list[Array]  # their masks without limbs
    form: Form
    hollow: bool
    relief: bool  # it is of no regular form and seen along one line, which says nothing of its sections
    sideways: bool  # the product's front is a narrow side, which is the solid's right
    hints: Array  # (N, 2) the azimuths and elevations that it began from
    mirrored: bool  # the photos go round the other way from what their names or order said


class _Trial:
    def __init__(self, sights: Sequence[Sight], hypothesis: Hypothesis, hollow: bool) -> None:
        self.hypothesis, self._sights, self._habit = hypothesis, sights, HABITS[hypothesis.form]
        self.hollow = hollow and hypothesis.form == Form.ROUND
        self.fit, girths = first_fit(sights, hypothesis.aims, self._habit)
        self._priors: list[Term] = form_priors(self._habit, self.fit, girths)
        self._cameras = hypothesis.aims.priors(self.fit.poses.perspective[0], self._habit.firmness)
        cost, self.overlap = self.refine(ROUGH), overlap(self.fit, sights)
        self.cost = cost + hypothesis.cost + MISFIT_COST * len(sights) * (1 - self.overlap)

    def refine(self, passes: Sequence[tuple[float, int]]) -> float:
        for looseness, rounds in passes:
            evidence = Evidence(self._sights, looseness * self._habit.fidelity, self.hollow)
            terms = [evidence.outlines, evidence.normals, *self._priors, *self._cameras]
            self.fit, cost = solve(self.fit, terms, rounds=rounds)
        return cost

    def restart(self, aims: Aims) -> None:
        self.fit = first_fit(self._sights, aims, self._habit)[0]

    def hold(self, poses: Poses) -> None:
        """Keep the cameras where something surer than outlines has put them."""
        aims = replace(self.hypothesis.aims, angles=camera_angles(poses.rotation))
        self._cameras = replace(aims, sigmas=np.tile(REGISTERED_SIGMAS, (len(poses), 1))).priors(poses.perspective[0])
        self.fit = replace(self.fit, poses=poses)


def _normalised(solid: Solid, poses: Poses) -> tuple[Solid, Poses]:
    """Centred, with a longest side of 2."""
    low, high = solid.vertices.min(0), solid.vertices.max(0)
    middle, size = (low + high) / 2, float((high - low).max() / 2)
    rings = np.c_[solid.rings[:, :ACROSS] - np.log(size), (solid.rings[:, ACROSS:] - middle[::2]) / size]
    return Solid(rings, solid.roundness, solid.height / size), poses.of_part(np.eye(3), middle, size)


def _is_open(impressions: Sequence[Impression], usual: Usual, elevation: float) -> bool:
    """The network sees an opening only from above, and the kind tells it from any side."""
    chances = usual.open, max(one.open for one in impressions)
    return bool(np.average(chances, weights=(1, 1 + 4 * max(elevation, 0))) > OPEN)


def fit_shape(
    photos: Array,
    impressions: Sequence[Impression],
    usual: Usual,
    hints: Array,
    named: Array,
    form: Form | None,
    trusted: bool,
) -> Shape:
    """From cut-outs (N, S, S, 4), and their names' azimuths and elevations, which stand if they are `trusted`."""
    tilts, masks = tilts_seen(impressions, hints), list(photos[..., 3] > 127)
    bodies = list(mapped(body_of, masks, tilts[:, 1]))
    sights = list(mapped(Sight.of, masks, bodies, impressions))
    aspects = np.array([np.divide(*bounds(body)[1]) for body in bodies])
    checked = checked_angles(hints, named, aspects)
    hinted = [hints] if trusted or np.array_equal(checked, hints) else [hints, checked]
    trial = partial(_Trial, sights, hollow=_is_open(impressions, usual, tilts[:, 0].max()))
    trials: list[_Trial] = []
    for odds in [{form: 0.0}] if form else form_odds(impressions, usual):
        if not any(one.overlap > FITS for one in trials):
            trials += mapped(trial, hypotheses(impressions, odds, hinted, tilts, aspects))
    best, mirrored = min(trials, key=lambda trial: trial.cost), False
    best.refine(FINE)

    chosen, box, side = best.hypothesis, map_box(photos.shape[1]), photos.shape[1]
    whole = Box(-box.x * SIDE / box.width, -box.y * SIDE / box.width, *[side * SIDE / box.width] * 2)
    if len(photos) > 1 and chosen.form in (Form.ROUND, Form.OVAL):
        poses = best.fit.poses.in_crop(whole, side)
        if chosen.form == Form.ROUND:
            poses = by_handles(poses, masks, bodies)
            best.hold(poses.in_crop(box, SIDE))
        if found := registered(photos, bodies, best.fit.solid.as_cylinder(), poses, chosen.form == Form.ROUND):
            best.hold(found[0].in_crop(box, SIDE))
            best.refine(FINE)
            mirrored = found[1]
    if relief := is_relief(chosen.form, chosen.hints):
        best.restart(relief_aims(chosen, impressions))
    solid, poses = _normalised(best.fit.solid, best.fit.poses.in_crop(whole, side))
    return Shape(solid, poses, bodies, chosen.form, best.hollow, relief, chosen.sideways, chosen.hints, mirrored)
