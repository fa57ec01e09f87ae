"""Whether a swap is safe to publish, and what to do where it is not."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_closing, median_filter

from mvhoi.api import risks
from mvhoi.core.edits import Edits
from mvhoi.core.types import Array, Product, TargetPoses, Track, stretches
from mvhoi.product.cameras.sides import AROUND, SIDES, unphotographed

VERDICTS = GOOD, CHECK, BAD = "good", "check", "bad"
LASTING, BRIDGED = 5, 9  # Frames: the width of the median that a measure must survive, and of gaps that are closed.
BLINK = 25  # Frames. An object that is gone for less has not left: it was lost.
MOST_RANGES = 12  # In one message.


@dataclass(frozen=True)
class Problem:
    frames: list[tuple[int, int]]  # the first and last frame of each stretch
    kind: str
    message: str
    verdict: str = CHECK  # that it brings


@dataclass(frozen=True)
class Rule:
    """A measure's levels for check and for bad, the fault, and what to do. Set by reviews of real clips."""

    kind: str
    levels: tuple[float, float]
    fault: str
    remedy: str

    def problems(self, values: Array, within: Array) -> Iterator[Problem]:
        lasting = median_filter(values * within, LASTING, mode="nearest") * within
        flags = binary_closing(np.pad(lasting > self.levels[0], BRIDGED), np.ones(BRIDGED))[BRIDGED:-BRIDGED] & within
        if flags.any():
            yield self.problem(flags, BAD if lasting.max() > self.levels[1] else CHECK)

    def problem(self, flags: Array, verdict: str) -> Problem:
        found = stretches(flags)
        ranges = [f"{first}-{last}" if last > first else str(first) for first, last in found[:MOST_RANGES]]
        where = ", ".join(ranges + ["..."] * (len(found) > MOST_RANGES))
        return Problem(found, self.kind, f"{self.fault} in frames {where}; {self.remedy}", verdict)


CLOSER = "choose a product nearer the old object's shape, or"
LOST = Rule("lost", (0, 0), "the object was not seen", "those are unchanged, so click it in one if it shows there")
FIT = Rule(
    "fit", (0.08, 0.2), "the fit is poor", "the object may be opened, squeezed or partly lost: click it again there"
)
REMNANT = Rule("remnant", (25, 60), "the old object's blur may be left", "film more slowly, or give a clean plate")
BACKGROUND = Rule(
    "background", (0.18, 0.4), "made-up background shows", "make the product larger, or give a clean plate"
)
HAND = Rule("hand", (0.06, 0.12), "a made-up part of the hand shows", f"{CLOSER} enlarge or move it to cover that")
CONTACT = Rule("contact", (0.45, 0.8), "the fingers miss the product", f"{CLOSER} move it to them with a keyframe")
GRIP = Rule("grip", (0.015, 0.03), "no grip fits the product", "check its height, or film an object nearer its size")
JUMP = Rule(
    "jump", (0.2, 0.6), "the product's turn is unsteady", "film an object with print on every side, more slowly"
)
SIZE = Rule("size", (0.3, 0.55), "the product is not of its usual size", "give its real height")
BULK = Rule("bulk", (0.35, 0.55), "the product is much bulkier than the old object", f"{CLOSER} make it smaller")
FACING = 0.8, np.inf  # The cosine between a side's normal and the line of sight.


def _lost(track: Track, wanted: Array) -> Iterator[Problem]:
    if (unseen := wanted & ~track.seen).any():
        blinks = (last - first < BLINK and first > 0 and track.seen[last:].any() for first, last in stretches(unseen))
        yield LOST.problem(unseen, BAD if any(blinks) else CHECK)


def measures(
    track: Track, product: Product, target: TargetPoses, edits: Edits, sized: bool
) -> Iterator[tuple[Rule, Array]]:
    background, hand, contact, bulk = risks.overlaps(track, product, target)
    yield FIT, np.maximum(risks.unusual_misfit(track), track.misfit / 2)
    yield from ((CONTACT, contact), (HAND, hand), (BULK, bulk))
    yield JUMP, risks.jerk(track, target)
    if target.strain is not None:
        yield GRIP, target.strain
    if not edits.plate:
        yield from ((REMNANT, risks.streak(track)), (BACKGROUND, background))
    if not (sized or product.measured):
        yield SIZE, risks.odd_size(track, product, target)
    for side in (side for side in unphotographed(product) if side in AROUND):  # A made-up end is plain, as most are.
        rule = Rule("side", FACING, f"the product's {side}, which is made up, shows", f"add a photo named {side}.jpg")
        yield rule, target.poses.rotation[:, 2] @ SIDES[side]


def problems_in(
    track: Track, product: Product, target: TargetPoses, edits: Edits, sized: bool, wanted: Array
) -> list[Problem]:
    """The worst first. `sized` says that the user gave the height; `wanted` (T,) marks the frames to swap."""
    found = [*_lost(track, wanted)]
    for rule, values in measures(track, product, target, edits, sized):
        found += rule.problems(values, track.seen & wanted)
    return sorted(found, key=lambda problem: problem.verdict != BAD)


def verdict_on(problems: list[Problem]) -> str:
    return max((problem.verdict for problem in problems), key=VERDICTS.index, default=GOOD)
