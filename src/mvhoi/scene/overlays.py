"""Motion segmentation of the captions and stickers that were laid over the video.

SAM includes them in the object's mask. Unlike its texture, their edges stay where they are while the object moves. Such
edges are the seeds, from which colour histograms grow the whole overlay.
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
from mvhoi.vision.masks import closing, distance_transform, grow, touching, without_specks

# Lengths are in pixels of the window.
SAME, OTHER = 20, 45  # Differences out of 255: what compression brings, and what only other content does.
BASELINES = 5, 12  # How far the object has moved in the frames that one is compared with.
GRID = 6  # Points along each side of the window, between which the object's flow is interpolated.

# Static edges
STRONG_EDGE = 160  # The L1 norm of the Sobel gradient, of grey out of 255.
EDGE_MARGIN = 4  # From the silhouette, within which edges are not tested.
LEAST_NORMAL_FLOW = 2.5  # An edge is tested only if the object's motion should have moved it this far across itself.
DENSITY_SIGMA = 4  # Of the neighbourhood in which static edges are counted.
STATIC_SHARE, STATIC_DENSITY = 0.45, 0.03  # The least share that they have there: of tested edges, and of all pixels.
LEAST_EDGE = 60  # The number of static edge pixels, under which there is no overlay.

# Growing an overlay from them
SEED_RADIUS = 5  # Round a static edge, within which the overlay's colours are sampled.
STICKER = 60  # The furthest that a sticker's middle is from its edge.
LETTER_GAP = 7  # Letters that touch once dilated by this are one line of text.
BORDER, BACKGROUND_MARGIN = 3, 6  # The width of the letters' border, and the distance at which the background starts.
BORDER_LOG_ODDS = 2  # For a colour to be the border's and not the background's.
CLOSING = 2  # The radius that closes the result.

# Over time
LEAST_VOTE = 0.5  # The share of comparisons that must find an overlay, and of those, that must include a pixel.
UNCHANGED = SAME / 2  # The difference between successive frames, under which an overlay's pixel persists.
SPECK = 0.03  # Share of the largest component's area, under which another does not persist.


def _difference(first: Array, second: Array) -> Array:
    """The largest absolute difference over the channels."""
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return cv2.max(cv2.max(red, green), blue)


def _partners(place: int, run: Sequence[TrackedFrame], poses: Poses) -> list[int]:
    """The nearest frames, before and after, at each of the BASELINES."""
    shifts = np.linalg.norm(poses.centre - poses.centre[place], axis=1) * WINDOW / run[place].box.width
    ways = np.arange(place, len(run)), np.arange(place, -1, -1)
    return sorted({int(far[0]) for way in ways for least in BASELINES if len(far := way[shifts[way] > least])})


def _rigid_flow(here: Poses, there: Poses, depth: float) -> Array:
    """(WINDOW, WINDOW, 2): the flow of the object's points at one depth, from one pose to another."""
    pixels = (pixel_grid(GRID).reshape(1, -1, 2) + 0.5) * WINDOW / GRID - 0.5
    moved = there.project(here.lift(pixels, np.full((1, GRID**2), depth)))[..., :2]
    return resize((moved - pixels).reshape(GRID, GRID, 2).astype(np.float32), WINDOW)


def _static_edges(picture: Array, static: Array, silhouette: Array, flows: Sequence[Array]) -> Array | None:
    """The edges on the object that stayed put though each of these flows would have moved them, if there are enough."""
    along_x, along_y = cv2.spatialGradient(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))
    strong = cv2.add(cv2.absdiff(along_x, 0), cv2.absdiff(along_y, 0)) > STRONG_EDGE
    y, x = np.nonzero(strong & grow(silhouette, -EDGE_MARGIN))
    gradients = np.c_[along_x[y, x], along_y[y, x]].astype(np.float32)
    across = np.min([np.abs((flow[y, x] * gradients).sum(1)) for flow in flows], 0)
    tested = np.zeros_like(static)
    tested[y, x] = across > LEAST_NORMAL_FLOW * np.linalg.norm(gradients, axis=1)
    edges = tested & grow(static, -1)
    if edges.sum() < LEAST_EDGE:
        return None
    edges &= blur(edges, DENSITY_SIGMA) > np.maximum(STATIC_SHARE * blur(tested, DENSITY_SIGMA), STATIC_DENSITY)
    return edges if edges.sum() >= LEAST_EDGE else None


def _grown(picture: Array, edges: Array, static: Array, unexplained: Array, silhouette: Array) -> Array:
    """An overlay's mask from its edges. `unexplained` marks what the object's motion does not account for."""
    seeds, bins = grow(edges, SEED_RADIUS), colour_bins(picture)

    def log_odds(region: Array, other: Array) -> Array:
        """At each pixel, of its colour being one region's and not the other's."""
        return ColourHistogram().add(bins[region]).odds(ColourHistogram().add(bins[other]))[bins]

    # A line of text carries on beyond the object, where a larger product must go behind it too.
    rows = np.broadcast_to(seeds.any(1, keepdims=True), seeds.shape)
    # The object's colours are taken from what is seen to move, or a plain sticker would count among them.
    overlay, moving, background = seeds & static & unexplained, silhouette & ~static & ~seeds, ~silhouette & ~rows
    likely = static & np.where(silhouette, log_odds(overlay, moving) > 0, log_odds(overlay, background) > 0)
    sticker = touching(likely, seeds) & (distance_transform(~seeds) < STICKER)
    found = sticker | likely & rows & touching(grow(likely & rows, LETTER_GAP), seeds)
    # The letters' border may have the object's own colour, so it is learnt where the text is off the object.
    rim = grow(found, BORDER) & ~found & static
    border = log_odds(rim & ~silhouette, ~silhouette & ~grow(found, BACKGROUND_MARGIN)) > BORDER_LOG_ODDS
    return closing(found | rim & border, CLOSING)


def _overlay_between(
    tracked: TrackedFrame, other: TrackedFrame, here: Poses, there: Poses, silhouette: Array, depth: float
) -> Array | None:
    """The overlay that comparing a frame with another shows, if any. Both poses are in the first's window."""
    picture, aligned = tracked.picture, recrop(other.picture, other.box, tracked.box, WINDOW)
    static = _difference(picture, aligned) < SAME
    # A highlight moves with the object's centre and its texture with the surface, so an overlay must follow neither.
    of_centre, of_surface = (_rigid_flow(here, there, z) for z in (0, depth))
    edges = _static_edges(picture, static, silhouette, (of_centre, of_surface))
    if edges is None:
        return None
    grid = pixel_grid(WINDOW)
    forwards = _difference(picture, sample(aligned, grid + of_surface))
    backwards = _difference(aligned, sample(picture, grid - of_surface))
    return _grown(picture, edges, static, np.minimum(forwards, backwards) > OTHER, silhouette)


def overlay_in(place: int, run: Sequence[TrackedFrame], poses: Poses, silhouette: Array, depth: float) -> Array:
    """(WINDOW, WINDOW) bool for one frame, given the amodal silhouette and the surface's depth before the centre."""
    box, found, partners = run[place].box, [], _partners(place, run, poses)
    for other in partners:
        here, there = poses[place].in_crop(box), poses[other].in_crop(box)
        one = _overlay_between(run[place], run[other], here, there, silhouette, depth)
        found += [] if one is None else [one]
    # A vote: a caption may have ended in the frames on one side, and a false detection seldom repeats.
    if len(found) < max(len(partners) * LEAST_VOTE, 1):
        return np.zeros_like(silhouette)
    return np.mean(found, 0) >= LEAST_VOTE


def _persisting(run: Sequence[TrackedFrame], overlays: list[Array]) -> list[Array]:
    """What is found in two successive frames stays an overlay for as long as its pixels do not change."""
    results, confirmed = [overlays[0]], np.zeros_like(overlays[0])
    for before, now, earlier, own in zip(run, run[1:], overlays, overlays[1:], strict=False):
        if earlier.any() or confirmed.any():
            was, kept = (
                recrop(mask.astype(np.float32), before.box, now.box, WINDOW, 0) > 0.5 for mask in (earlier, confirmed)
            )
            unchanged = _difference(now.picture, recrop(before.picture, before.box, now.box, WINDOW)) < UNCHANGED
            confirmed = without_specks(kept & unchanged | was & own, SPECK)
        results.append(own | confirmed)
    return results


def find_overlays(run: Sequence[TrackedFrame], poses: Poses, outlines: Sequence[Array], depth: float) -> list[Array]:
    """Each frame's overlay mask. Most clips have none, so other frames are tried only beside a key frame with one."""
    keys = np.flatnonzero([tracked.is_key for tracked in run])
    at_keys = mapped(lambda key: overlay_in(key, run, poses, outlines[key], depth), keys.tolist())
    found = dict(zip(keys.tolist(), at_keys, strict=True))
    for first, last in zip(keys.tolist(), keys[1:].tolist(), strict=False):
        for place in range(first + 1, last):
            wanted = found[first].any() or found[last].any()
            found[place] = overlay_in(place, run, poses, outlines[place], depth) if wanted else found[first]
    overlays = [found[place] for place in range(len(run))]
    forwards, backwards = _persisting(run, overlays), _persisting(run[::-1], overlays[::-1])[::-1]
    return [one | other for one, other in zip(forwards, backwards, strict=True)]
