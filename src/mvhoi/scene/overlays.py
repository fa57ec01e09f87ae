"""Captions and stickers that were laid over the video.

SAM takes them for print. Unlike print, their edges stay where they are while the object moves under them.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Poses
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.crops import recrop
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import blur, pixel_grid, resize, sample
from mvhoi.vision.masks import distance_transform, grow, touching, without_specks

SAME, OTHER = 20, 45  # Differences out of 255: what compression brings, and what only other content does.
SHIFTS = 5, 12  # Pixels of the window by which the object has moved in the frames that are compared.
LEAST_EDGE = 60  # Pixels
STICKER = 60  # The most pixels from its edge to its middle.
GRID = 6


def _apart(first: Array, second: Array) -> Array:
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return cv2.max(cv2.max(red, green), blue)


def _partners(place: int, run: Sequence[TrackedFrame], poses: Poses) -> list[int]:
    shifts = np.linalg.norm(poses.centre - poses.centre[place], axis=1) * WINDOW / run[place].box.width
    ways = np.arange(place, len(run)), np.arange(place, -1, -1)
    return sorted({int(far[0]) for way in ways for least in SHIFTS if len(far := way[shifts[way] > least])})


def _steps(here: Poses, there: Poses, depth: float) -> Array:
    """(WINDOW, WINDOW, 2): how far the object's points at one depth move from one pose to another."""
    pixels = (pixel_grid(GRID).reshape(1, -1, 2) + 0.5) * WINDOW / GRID - 0.5
    moved = there.project(here.lift(pixels, np.full((1, GRID**2), depth)))[..., :2]
    return resize((moved - pixels).reshape(GRID, GRID, 2).astype(np.float32), WINDOW)


def _against(
    tracked: TrackedFrame, other: TrackedFrame, here: Poses, there: Poses, full: Array, depth: float
) -> Array | None:
    picture, aligned = tracked.picture, recrop(other.picture, other.box, tracked.box, WINDOW)
    still, grey = _apart(picture, aligned) < SAME, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    slope_x, slope_y = cv2.spatialGradient(grey)
    y, x = np.nonzero((cv2.add(cv2.absdiff(slope_x, 0), cv2.absdiff(slope_y, 0)) > 160) & grow(full, -4))
    slopes = np.c_[slope_x[y, x], slope_y[y, x]].astype(np.float32)
    # A highlight does not turn with the surface, and a rolling surface does not move with the outline.
    of_outline, of_surface = (_steps(here, there, z) for z in (0, depth))
    across = np.minimum(*(np.abs((steps[y, x] * slopes).sum(1)) for steps in (of_outline, of_surface)))
    tested = np.zeros_like(still)
    tested[y, x] = across > 2.5 * np.linalg.norm(slopes, axis=1)
    stayed = tested & grow(still, -1)
    if stayed.sum() < LEAST_EDGE:
        return None
    stayed &= blur(stayed, 4) > np.maximum(0.45 * blur(tested, 4), 0.03)
    if stayed.sum() < LEAST_EDGE:
        return None
    grid, near, bins = pixel_grid(WINDOW), grow(stayed, 5), colour_bins(picture)
    unlike = np.minimum(
        _apart(picture, sample(aligned, grid + of_surface)), _apart(aligned, sample(picture, grid - of_surface))
    )
    ink = ColourHistogram().add(bins[near & still & (unlike > OTHER)])
    # A line of text carries on beyond the object, where a larger product must go behind it too.
    rows = np.broadcast_to(near.any(1, keepdims=True), near.shape)
    # The object's colours are taken from what is seen to move, or a plain sticker would count among them.
    own, scenery = (
        ink.odds(ColourHistogram().add(bins[part]))[bins] > 0 for part in (full & ~still & ~near, ~full & ~rows)
    )
    inked = still & np.where(full, own, scenery)
    found = touching(inked, near) & (distance_transform(~near) < STICKER) | inked & rows & touching(
        grow(inked & rows, 7), near
    )
    # Letters' borders may have the object's own colour, but they show beside it.
    rim = grow(found, 3) & ~found & still
    border = (
        ColourHistogram().add(bins[rim & ~full]).odds(ColourHistogram().add(bins[~full & ~grow(found, 6)]))[bins] > 2
    )
    return grow(grow(found | rim & border, 2), -2)


def overlay_in(place: int, run: Sequence[TrackedFrame], poses: Poses, full: Array, depth: float) -> Array:
    """(WINDOW, WINDOW) bool for one sighting, given its object's outline and how far that bulges towards the viewer."""
    box, found, partners = run[place].box, [], _partners(place, run, poses)
    for other in partners:
        one = _against(run[place], run[other], poses[place].in_crop(box), poses[other].in_crop(box), full, depth)
        found += [] if one is None else [one]
    # A caption may end in one direction, but chance seldom strikes twice.
    if len(found) < max(len(partners) / 2, 1):
        return np.zeros_like(full)
    return np.mean(found, 0) >= 0.5


def _lasting(run: Sequence[TrackedFrame], overlays: list[Array]) -> list[Array]:
    """What two frames in a row have shown stays an overlay for as long as its pixels do not change."""
    lasting, sure = [overlays[0]], np.zeros_like(overlays[0])
    for before, now, earlier, own in zip(run, run[1:], overlays, overlays[1:], strict=False):
        if earlier.any() or sure.any():
            was, kept = (recrop(it.astype(np.float32), before.box, now.box, WINDOW, 0) > 0.5 for it in (earlier, sure))
            same = _apart(now.picture, recrop(before.picture, before.box, now.box, WINDOW)) < SAME / 2
            sure = without_specks(kept & same | was & own, 0.03)
        lasting.append(own | sure)
    return lasting


def find_overlays(run: Sequence[TrackedFrame], poses: Poses, outlines: Sequence[Array], depth: float) -> list[Array]:
    """Most clips have none, so other frames are tried only beside a key frame that has one."""
    keys = np.flatnonzero([tracked.is_key for tracked in run])
    at_keys = mapped(lambda key: overlay_in(key, run, poses, outlines[key], depth), keys.tolist())
    found = dict(zip(keys.tolist(), at_keys, strict=True))
    for first, last in zip(keys.tolist(), keys[1:].tolist(), strict=False):
        for place in range(first + 1, last):
            wanted = found[first].any() or found[last].any()
            found[place] = overlay_in(place, run, poses, outlines[place], depth) if wanted else found[first]
    overlays = [found[place] for place in range(len(run))]
    forwards, backwards = _lasting(run, overlays), _lasting(run[::-1], overlays[::-1])[::-1]
    return [one | other for one, other in zip(forwards, backwards, strict=True)]
