"""A linear reading of SAM's features, fitted to one clip as it goes by."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.image import resize

RIDGE = 0.01
SAMPLES = 40  # Along each side of a key frame.


def _maps(tracked: TrackedFrame, hint: Array) -> list[Array]:
    """Each (C, S, S)."""
    assert tracked.features is not None
    return [*(level[0] for level in tracked.features), hint[None], np.ones((1, 1, 1), np.float32)]


def _sampled(maps: Array) -> Array:
    """(C, SAMPLES ** 2)"""
    weights = cv2.resize(np.eye(maps.shape[1], dtype=np.float32), (maps.shape[1], SAMPLES))
    return (weights @ maps.astype(np.float32) @ weights.T).reshape(len(maps), -1)


class Probe:
    def __init__(self) -> None:
        self._moments = np.zeros(())  # of the features and, last, the answer

    def learn(self, tracked: TrackedFrame, hint: Array, answer: Array, weight: Array) -> None:
        """Take in one key frame. `hint` is one more feature; it, `answer` and `weight` are (HALF, HALF)."""
        rows = np.vstack([_sampled(each) for each in (*_maps(tracked, hint), answer[None])])
        rows *= np.sqrt(_sampled(weight[None]))
        self._moments = self._moments + (rows @ rows.T).astype(float)

    def solved(self) -> Array:
        features, count = self._moments[:-1, :-1], self._moments[-2, -2] + 1e-6
        spread = features.diagonal() - features[-1] ** 2 / count
        return np.linalg.solve(features + np.diag(RIDGE * spread + 1e-3), self._moments[:-1, -1]).astype(np.float32)


def belief(weights: Array, tracked: TrackedFrame, hint: Array) -> Array:
    """(HALF, HALF), near 1 where the answer would be yes and near 0 where it would be no."""
    maps = _maps(tracked, hint)
    parts = np.split(weights, np.cumsum([len(each) for each in maps[:-1]]))
    return np.sum([resize(np.tensordot(part, each, 1), HALF) for each, part in zip(maps, parts, strict=True)], 0)
