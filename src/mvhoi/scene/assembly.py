"""Gathering the results of a clip's runs into one Track."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.types import GRIP_BANDS, Array, Box, Layers, Lighting, Poses, Track
from mvhoi.media.clip import Clip
from mvhoi.media.storage import LayerStore
from mvhoi.scene.fingerprint import fingerprinted

SMOOTHING = 7  # Frames: the sigma that hides the step in lighting and grip from one run to the next.


@dataclass(frozen=True, eq=False)
class RunResult:
    """All that is kept of a run of N frames. The fields are those of a Track."""

    frames: list[int]
    windows: list[Box]
    poses: Poses
    lighting: Lighting
    contacts: Array  # (GRIP_BANDS,) pixels of contact
    grip_side: Array
    misfit: list[float]
    layers: list[Layers]


class TrackAssembler:
    """A run's first frame may be an earlier run's too, which then has the say in it."""

    def __init__(self, count: int) -> None:
        self._seen, self._windows, self._layers = np.zeros(count, bool), np.zeros((count, 4)), LayerStore()
        self.poses = Poses(np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 2)), np.ones(count), np.zeros(count))
        self._lighting = Lighting(*np.zeros((3, count, 3)), *np.zeros((3, count)))
        self._contacts, self._sides, self._misfit = np.zeros(GRIP_BANDS), np.zeros(count), np.zeros(count)

    def pose_at(self, frame: int) -> Poses | None:
        return self.poses[frame] if self._seen[frame] else None

    def add(self, run: RunResult) -> None:
        new = slice(int(self._seen[run.frames[0]]), None)
        for whole, part in ((self.poses, run.poses), (self._lighting, run.lighting)):
            for field in fields(whole):
                getattr(whole, field.name)[run.frames[new]] = getattr(part, field.name)[new]
        self._layers.extend(run.frames[new], run.layers[new])
        self._windows[run.frames] = [(box.x, box.y, box.width, box.height) for box in run.windows]
        self._sides[run.frames], self._misfit[run.frames], self._seen[run.frames] = run.grip_side, run.misfit, True
        self._contacts += run.contacts

    def _smoothed(self, values: Array) -> Array:
        """In time, but not across a gap in which the object is unseen."""
        stretches = np.split(values, np.flatnonzero(np.diff(self._seen)) + 1)
        return np.concatenate([gaussian_filter1d(part, SMOOTHING, axis=0, mode="nearest") for part in stretches])

    def track(self, clip: Clip, at: int, poses: Poses, extent: Array) -> Track:
        """Given `self.poses` in the object's final axes, and its extent in them."""
        track = Track(
            size=clip.size,
            at=at,
            thumbnail=np.empty(0),
            seen=self._seen,
            windows=self._windows,
            poses=poses,
            extent=extent,
            grip=self._contacts / max(self._contacts.sum(), 1),
            grip_side=self._smoothed(self._sides),
            look=Lighting(*map(self._smoothed, vars(self._lighting).values())),
            layers=self._layers,
            misfit=self._misfit,
        )
        return fingerprinted(track, clip)
