"""Taking each window of a run apart: object, hands, what is in front, and the clean plate behind."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Layers
from mvhoi.scene.hands.bridges import bridges
from mvhoi.scene.hands.drawing import DrawnHand, behind_object
from mvhoi.scene.occlusion import occluders
from mvhoi.scene.plate.fill import Fill
from mvhoi.scene.pose.estimator import RunFit
from mvhoi.scene.regions import Regions, regions_of
from mvhoi.scene.scraps import find_scraps
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, between_keys
from mvhoi.vision.fitting.cylinder import FACES
from mvhoi.vision.image import blur, resize, to_bytes
from mvhoi.vision.masks import soft_edged
from mvhoi.vision.raster import rasterise

STEADYING = 2.5  # Frames: the sigma over which the hands' hidden parts are smoothed.


def _bridged(key: TrackedFrame, hand: Array) -> Array:
    assert key.percept
    return bridges(hand > 0, key.distance > 0, resize(key.percept.amodal[0], HALF)).astype(np.float32)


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
    # The window follows the object, and so the hand that holds it.
    bridged = between_keys(run, {place: _bridged(one, hands[place]) for place, one in enumerate(run) if one.is_key})
    behind = gaussian_filter1d(
        np.maximum(list(mapped(behind_object, drawn)), bridged), STEADYING, axis=0, mode="nearest"
    )
    columns = run, hands, behind, silhouettes, find_scraps(run, fit.poses, hands, odds)
    return list(mapped(partial(regions_of, odds=odds, regular=regular), *columns))


def layers_of(regions: Regions, depths: Array, fill: Fill, overlay: Array) -> Layers:
    mask, hand = (to_bytes(blur(region, 0.7)) for region in (regions.mask, regions.hand))
    (front, nearness), whole = occluders(regions, depths, overlay), to_bytes(soft_edged(regions.hand | regions.hidden))
    hole = cv2.subtract(fill.alpha, to_bytes(soft_edged(overlay)))
    return Layers(mask, hand, front, hole, fill.colour, nearness, whole, fill.backdrop, fill.shadow)
