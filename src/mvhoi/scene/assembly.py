"""Gathering the results of a clip's runs into one Track."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.types import GRIP_BANDS, Y_UP, Array, Box, Hands, Layers, Lighting, Poses, Track
from mvhoi.media.clip import Clip
from mvhoi.media.storage import LayerStore
from mvhoi.scene.fingerprint import fingerprinted
from mvhoi.vision.skinning import size_of

SMOOTHING = 7  # Frames: the sigma that hides the step in lighting and grip from one run to the next.
HANDS_SAY = 0.75
HOLDING = 0.01  # Metres from the object, within which a hand is at its distance and so can measure it.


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
    hands: Hands
    support: Array
    invented: list[float]
    metres: list[float]  # in one of the object's units, as the network judges each key frame


class TrackAssembler:
    """A run's first frame may be an earlier run's too, which then has the say in it."""

    def __init__(self, count: int) -> None:
        self._seen, self._windows, self._layers = np.zeros(count, bool), np.zeros((count, 4)), LayerStore()
        self.poses = Poses(np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 2)), np.ones(count), np.zeros(count))
        self._lighting = Lighting(*np.zeros((3, count, 3)), *np.zeros((3, count)))
        self._contacts, self._sides, self._misfit = np.zeros(GRIP_BANDS), np.zeros(count), np.zeros(count)
        self._hands, self._support, self._metres = Hands.absent(count), np.zeros((count, 3)), list[float]()
        self._invented = np.zeros(count)

    def pose_at(self, frame: int) -> Poses | None:
        return self.poses[frame] if self._seen[frame] else None

    def add(self, run: RunResult) -> None:
        new = slice(int(self._seen[run.frames[0]]), None)
        for whole, part in ((self.poses, run.poses), (self._lighting, run.lighting), (self._hands, run.hands)):
            for field in fields(whole):
                getattr(whole, field.name)[run.frames[new]] = getattr(part, field.name)[new]
        self._layers.extend(run.frames[new], run.layers[new])
        self._windows[run.frames] = [(box.x, box.y, box.width, box.height) for box in run.windows]
        self._sides[run.frames], self._misfit[run.frames], self._seen[run.frames] = run.grip_side, run.misfit, True
        self._invented[run.frames] = run.invented
        self._contacts += run.contacts
        self._support[run.frames[new]], self._metres = run.support[new], self._metres + run.metres

    def _smoothed(self, values: Array) -> Array:
        """In time, but not across a gap in which the object is unseen."""
        stretches = np.split(values, np.flatnonzero(np.diff(self._seen)) + 1)
        return np.concatenate([gaussian_filter1d(part, SMOOTHING, axis=0, mode="nearest") for part in stretches])

    def _scale(self) -> float:
        """Metres in a unit: from the size of the hands that hold the object, and a little from the scene's look."""
        holding, by_look = self._hands.present & (self._hands.gaps.min(-1) < HOLDING), np.median(self._metres)
        by_hand = 1 / np.median(size_of(self._hands.frames[holding])) if holding.any() else by_look
        return float(by_look * (by_hand / by_look) ** HANDS_SAY)

    def _hands_about(self, poses: Poses) -> Hands:
        """About the centre that these poses give the object."""
        frames, shift = self._hands.frames.copy(), (poses.centre - self.poses.centre) * Y_UP / poses.scale[:, None]
        frames[..., :2, 3] -= shift[:, None]
        return replace(self._hands, frames=frames)

    def track(self, clip: Clip, at: int, poses: Poses, extent: Array) -> Track:
        """Given `self.poses` in the object's final axes, and its extent in them."""
        way = 1 if poses.rotation[at, :, 1] @ self.poses.rotation[at, :, 1] > 0 else -1  # It may have been turned over.
        track = Track(
            size=clip.size,
            at=at,
            thumbnail=np.empty(0),
            seen=self._seen,
            windows=self._windows,
            poses=poses,
            extent=extent,
            grip=self._contacts[::way] / max(self._contacts.sum(), 1),
            grip_side=way * self._smoothed(self._sides),
            look=Lighting(*map(self._smoothed, vars(self._lighting).values())),
            layers=self._layers,
            misfit=self._misfit,
            hands=self._hands_about(poses),
            support=np.einsum("tji,tjk,tk->ti", poses.rotation, self.poses.rotation, self._support),
            metres=self._scale(),
            invented=self._invented,
        )
        return fingerprinted(track, clip)
