"""The forms and aims that are worth fitting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.types import Array
from mvhoi.models.photos.impression import Impression
from mvhoi.product.kinds import Usual
from mvhoi.product.shape.aims import Aims, is_broad_sideways
from mvhoi.product.shape.forms import HABITS

MOST_FORMS, LEAST_CHANCE = 3, 0.06  # Of those that are tried at once; the chance is over the likeliest one's.
ODDS_COST, RENAMED_COST = 12, 10  # For each unit of a form's log odds, and for a name that is overruled.
MOST_ASIDE, BELIEVED = 0.7, 0.8  # Of a relief's azimuth and elevation as seen: radians at most, and the share taken.
RELIEF_COST = 40  # The free form fits any one outline, so that says nothing for it.
TURNTABLE, LEVELLED = 0.35, 0.3  # Elevations that are seen within so many radians are also tried at this share.
LEVELLED_COST = 4  # For overruling the tilts that were seen, which no other form may.
ONE_LINE = 0.3  # The sine of the angle between two cameras, under which they look along one line.


@dataclass(frozen=True, eq=False)
class Hypothesis:
    form: Form
    hints: Array
    sideways: bool
    aims: Aims
    cost: float  # before any fit


def is_relief(form: Form, hints: Array) -> bool:
    return form == Form.FREE and np.abs(np.sin(hints - (hints[0, 0], 0))).max() < ONE_LINE


def hypotheses(
    impressions: Sequence[Impression], odds: dict[Form, float], hinted: list[Array], tilts: Array, aspects: Array
) -> Iterator[Hypothesis]:
    for form, against in odds.items():
        for renamed, hints in enumerate(hinted):
            faceless = form == Form.ROUND or is_relief(form, hints)
            sideways = not faceless and is_broad_sideways(impressions, hints, aspects)
            aims = Aims.of(impressions, hints[:, 0] + sideways * np.pi / 2, tilts)
            faced = aims if faceless else aims.faced(impressions)
            cost = HABITS[form].cost + ODDS_COST * against + RENAMED_COST * renamed
            cost += RELIEF_COST * is_relief(form, hints)
            yield Hypothesis(form, hints, sideways, faced, cost)
            # A free shape's look says least of its tilt, and a set from a turntable is mostly near level.
            if form == Form.FREE and len(hints) > 2 and np.ptp(tilts[:, 0]) < TURNTABLE:
                yield Hypothesis(
                    form, hints, sideways, replace(aims, angles=aims.angles * (1, LEVELLED, 0)), cost + LEVELLED_COST
                )
            # A view that is square on looks much like one from either side of it.
            if against == min(odds.values()) and np.abs(faced.angles - aims.angles).max() > 0.1:
                yield Hypothesis(form, hints, sideways, aims, cost + 1)


def form_odds(impressions: Sequence[Impression], usual: Usual) -> list[dict[Form, float]]:
    """The likely forms, and those to try if none of them fits. Each has the log odds against it."""
    chances = np.exp(np.mean([np.log(one.forms) for one in impressions], 0)) * usual.forms
    ranked = sorted(zip(Form, np.log(chances.max() / chances).tolist(), strict=True), key=itemgetter(1))
    likely = min(sum(against < -np.log(LEAST_CHANCE) for _, against in ranked), MOST_FORMS)
    # One outline cannot belie a guess, and no form fits what the free one does not.
    doubted = len(impressions) > 1 and Form.FREE not in dict(ranked[:likely])
    return [dict(ranked[:likely]), dict(ranked[likely : likely + MOST_FORMS] if doubted else ())]


def relief_aims(hypothesis: Hypothesis, impressions: Sequence[Impression]) -> Aims:
    """Nothing can check the network's view of a relief, so it is followed only part of the way from square on."""
    square_on = hypothesis.hints * (1, 0)
    aside = (hypothesis.aims.faced(impressions).angles[:, :2] - square_on).clip(-MOST_ASIDE, MOST_ASIDE)
    return replace(hypothesis.aims, angles=np.pad(square_on + BELIEVED * aside, ((0, 0), (0, 1))))
