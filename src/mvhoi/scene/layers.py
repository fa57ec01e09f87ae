"""Taking each window of a run apart: object, hands, what is in front, and the clean plate behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Layers
from mvhoi.scene.hands.appearance import Skin
from mvhoi.scene.hands.drawing import DrawnHand, behind_middle
from mvhoi.scene.occlusion import occluders
from mvhoi.scene.plate import Plate, behind_object, clean_plates, hole_for
from mvhoi.scene.pose.estimator import RunFit
from mvhoi.scene.regions import Regions, regions_of
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.fitting.cylinder import FACES
from mvhoi.vision.image import blur, resize, to_bytes
from mvhoi.vision.masks import grow, soft_edged
from mvhoi.vision.raster import rasterise


def segment_regions(
    run: Sequence[TrackedFrame], fit: RunFit, hands: Sequence[Array], drawn: Sequence[list[DrawnHand]], odds: Array
) -> list[Regions]:
    """The object's and the hands' pixels, given the amodal silhouettes that the fit predicts."""

    def silhouette(place: int) -> Array:
        pose = fit.poses[place].in_crop(run[place].box)
        return rasterise(fit.cylinder.vertices, FACES, pose, (WINDOW, WINDOW)).covered

    silhouettes = list(mapped(silhouette, range(len(run))))
    small = [resize(full.astype(np.float32), HALF) > 0.5 for full in silhouettes]
    fitting = [
        min((np.maximum(one.distance, hand) > -4)[full].mean(), 1 - (one.distance > 4)[~full].sum() / full.sum())
        for one, hand, full in zip(run, hands, small, strict=True)
        if full.any()
    ]
    regular = bool(np.percentile(fitting or [1], 70) > 0.96)
    return list(
        mapped(partial(regions_of, odds=odds, regular=regular), run, hands, map(behind_middle, drawn), silhouettes)
    )


@dataclass(frozen=True, eq=False)
class Fill:
    """The scene without the object, in one window."""

    colour: Array  # uint8 RGB
    alpha: Array  # uint8
    backdrop: Array  # uint8 RGB, without the hands either
    plate: Plate | None  # kept where another run may carry on from this frame


def fill_holes(
    run: Sequence[TrackedFrame],
    fit: RunFit,
    regions: Sequence[Regions],
    overlays: Sequence[Array],
    skin: Skin,
    carried: Plate | None,
) -> list[Fill]:
    """`carried` is the first frame's clean plate, if an earlier run has made it."""
    speeds = np.linalg.norm(np.diff(fit.poses.centre, axis=0, prepend=fit.poses.centre[:1]), axis=1)
    speeds *= [WINDOW / tracked.box.width for tracked in run]
    holes = list(mapped(lambda one, speed, up: hole_for(one.mask, one.foreground, speed, up), regions, speeds, fit.ups))

    def fill(place: int, plate: Plate) -> Fill:
        colour, alpha = behind_object(run[place].picture, regions[place], plate, holes[place], skin.drawn(place))
        backdrop = cv2.copyTo(
            plate.quantised().colour, grow(regions[place].hand | regions[place].hidden, 8).view(np.uint8)
        )
        return Fill(colour, alpha, backdrop, plate if place in (0, len(run) - 1) else None)

    return list(mapped(fill, range(len(run)), clean_plates(run, holes, regions, overlays, carried)))


def layers_of(regions: Regions, depths: Array, fill: Fill, overlay: Array) -> Layers:
    mask, hand = (to_bytes(blur(region, 0.7)) for region in (regions.mask, regions.hand))
    (front, nearness), whole = occluders(regions, depths, overlay), to_bytes(soft_edged(regions.hand | regions.hidden))
    hole = cv2.subtract(fill.alpha, to_bytes(soft_edged(overlay)))
    return Layers(mask, hand, front, hole, fill.colour, nearness, whole, fill.backdrop)
