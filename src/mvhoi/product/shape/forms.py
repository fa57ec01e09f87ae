"""The priors on a solid. Every form has the same terms, and differs only in their numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.types import Array
from mvhoi.product.shape.solid import ACROSS, DEPTH, FORWARD, LENS, LEVELS, RINGS, WIDTH, ShapeFit
from mvhoi.vision.fitting.solver import Residuals

Term = Callable[[ShapeFit], Residuals]
HEIGHT_SIGMA = 0.3  # Of the log of the width over the height, from the network's guess.
KINK_SIGMA = 0.03  # Of the second differences of the rings' log sizes and centres.
SCALE = 1  # Of the Cauchy loss on the rings' changes, which lets a profile step at a cap or a shoulder.


@dataclass(frozen=True)
class Habit:
    """How a form's sections go. Sigmas are of logs, or in the product's units."""

    roundness: tuple[float, float]  # mean and sigma
    thinness: tuple[float, float, float]  # the least and the most depth over width, and the sigma about the guess
    by_width: float  # a ring's depth goes as this power of its width,
    by_girth: float  # and this power of the inflated outline's thickness,
    sealing: float  # and this power of a pillow's profile
    slack: float  # the sigma about that
    taper: float  # the sigma of the width's change from ring to ring
    wander: tuple[float, float]  # the sigmas of the centres' x and z
    fidelity: float  # the sigma of its outline, in pixels of the maps
    firmness: float  # the weight of the priors on the cameras' tilts, which outlines of an odd shape would mislead
    cost: float  # for its freedom, which would let a loose form win on any product


HABITS = {
    Form.BOX: Habit((0.07, 0.02), (0.1, 1, 0.3), 0.1, 0, 0, 0.03, 0.006, (0.008, 0.008), 1, 1, 0),
    Form.ROUND: Habit((1, 0.01), (1, 1, 0.01), 1, 0, 0, 0.02, 0.04, (0.012, 0.012), 1, 1, 0),
    Form.OVAL: Habit((0.65, 0.15), (0.35, 0.8, 0.25), 0.55, 0, 0, 0.15, 0.05, (0.03, 0.015), 1, 2, 4),
    Form.POUCH: Habit((1.2, 0.1), (0.36, 0.7, 0.25), 0, 0, 1, 0.3, 0.04, (0.04, 0.02), 1.3, 3, 4),
    Form.FLAT: Habit((0.2, 0.08), (0.04, 0.3, 0.4), 0, 0, 0, 0.08, 0.01, (0.015, 0.015), 1, 1, 2),
    Form.FREE: Habit((0.75, 0.12), (0.15, 1, 0.25), 0.2, 0.7, 0, 0.25, 0.2, (0.5, 0.12), 2, 6, 8),
}
PILLOW = np.log(0.08 + np.sqrt(1 - LEVELS**2) ** 1.3)


def depth_profile(habit: Habit, girths: Array) -> Array:
    """(RINGS,) the part of the rings' log depths that does not follow their widths."""
    return habit.by_girth * np.log(girths) + habit.sealing * PILLOW


def _linear(rows: Array, wanted: Array | float = 0, scale: float = np.inf) -> Term:
    """With the residuals `rows @ unknowns - wanted`, over the rings and the roundness."""
    columns = np.argsort(rows == 0, axis=1, kind="stable")[:, : (rows != 0).sum(1).max()]
    blocks = [(columns, np.take_along_axis(rows, columns, 1)[:, None])]

    def term(fit: ShapeFit) -> Residuals:
        return Residuals(
            (rows @ np.r_[fit.solid.rings.ravel(), fit.solid.roundness] - wanted)[:, None], lambda: blocks, scale
        )

    return term


def form_priors(habit: Habit, start: ShapeFit, girths: Array) -> list[Term]:
    """The proportions are held near those of `start`, which are the network's guess."""
    every, solid = np.eye(LENS), start.solid
    width, depth, across, forward = (every[which : 4 * RINGS : 4] for which in (WIDTH, DEPTH, ACROSS, FORWARD))
    bulk = solid.halves.prod(1) ** 2 / (solid.halves.prod(1) ** 2).sum()
    relative, profile = depth - habit.by_width * width, depth_profile(habit, girths)
    proportions = np.array([bulk @ (depth - width) / habit.thinness[2], bulk @ width / HEIGHT_SIGMA])
    changes = [
        np.diff(width, axis=0) / habit.taper,
        *(np.diff(each, 2, axis=0) / KINK_SIGMA for each in (width, across, forward)),
    ]
    return [
        _linear(np.vstack(changes), scale=SCALE),
        _linear(np.diff(relative, axis=0) / habit.slack * 3, np.diff(profile) / habit.slack * 3, 2 * SCALE),
        _linear((relative - bulk @ relative) / habit.slack / 2, (profile - bulk @ profile) / habit.slack / 2),
        _linear(np.vstack([across / habit.wander[0], forward / habit.wander[1]]) / 2, scale=3 * SCALE),
        _linear(proportions, proportions[:, :-1] @ solid.rings.ravel()),
        _linear(every[-1:] / habit.roundness[1], habit.roundness[0] / habit.roundness[1]),
    ]
