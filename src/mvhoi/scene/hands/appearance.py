"""What the hands look like where the object hides them: their skin as other frames show it, on the shaded mesh."""

from collections.abc import Iterator, Sequence

import numpy as np

from mvhoi.core.types import WINDOW, Array
from mvhoi.scene.hands.drawing import DrawnHand
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.image import blur, push_pull, resize, sample_points
from mvhoi.vision.masks import grow
from mvhoi.vision.skinning import hand_model

RIM = 4  # Pixels of the window within a hand's outline, that are mixed with what is behind.
SURFACE = 0.07  # Object units behind the mesh's nearest surface, within which a vertex is in view.
USUAL_SHADING, SHADING_PRIOR = np.array([0, 0.15, 0.4]), 0.05  # In log brightness per unit of normal; and its weight.
UNSEEN = 1.5  # What the plain skin counts for beside a vertex's own colour, in key frames.
DARKEST = 20  # Out of 255: added before logs are taken.


class Skin:
    """The hands of one run. Log colour is the sum of first-order shading and each vertex's own albedo."""

    def __init__(self, run: Sequence[TrackedFrame], drawn: Sequence[list[DrawnHand]], shown: Sequence[Array]) -> None:
        self._run, self._drawn = run, drawn
        count = len(hand_model().vertices)
        rows = [row for place, one in enumerate(run) if one.is_key for row in self._samples(place, shown[place])]
        empty = np.empty(0, int), np.empty((0, 3)), np.empty((0, 3))
        vertices, normals, logs = map(np.concatenate, zip(empty, *rows, strict=True))
        middle, level = (each.sum(0) / max(len(each), 1) for each in (normals, logs))
        design, prior = normals - middle, SHADING_PRIOR * len(normals) + 1
        self._light = np.linalg.solve(
            design.T @ design + prior * np.eye(3), design.T @ (logs - level).mean(1) + prior * USUAL_SHADING
        )
        own = np.stack([np.bincount(vertices, part, 2 * count) for part in (logs - level).T - design @ self._light], 1)
        own = own / (np.bincount(vertices, minlength=2 * count)[:, None] + UNSEEN)
        self._albedo = (level - middle @ self._light + own).reshape(2, count, 3)

    def _samples(self, place: int, shown: Array) -> Iterator[tuple[Array, Array, Array]]:
        inner, picture = resize(grow(shown, -RIM).astype(np.float32), HALF), blur(self._run[place].small, 1)
        for hand in self._drawn[place]:
            points, normals = hand.view.project(hand.vertices)[0], hand.normals
            behind = sample_points(hand.painted(points[:, 2:])[0][..., 0], points[:, :2], 0) - points[:, 2]
            seen = (sample_points(inner, points[:, :2], 0) > 0.9) & (normals[:, 2] > 0.2) & (behind < SURFACE)
            logs = np.log(sample_points(picture, points[:, :2]) + DARKEST)
            yield np.flatnonzero(seen) + hand.side * len(points), normals[seen], logs[seen]

    def drawn(self, place: int) -> Array:
        """(WINDOW, WINDOW, 3) in 0..255, carried on beyond the meshes. It is flat where there are none."""
        colour, known = np.zeros((HALF, HALF, 3), np.float32), np.zeros((HALF, HALF), bool)
        for hand in self._drawn[place]:
            shaded, covered = hand.painted(np.exp(self._albedo[hand.side] + (hand.normals @ self._light)[:, None]))
            colour, known = np.where(covered[..., None], shaded - DARKEST, colour), known | covered
        return resize(blur(push_pull(colour, known), 0.7), WINDOW)
