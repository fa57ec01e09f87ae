"""Stage 1 alone: one object follows another's motion, from its photos and a first picture, with no fitted shape."""

from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import ANCHOR_STRIDE, Anchor, Array, Box, Cutout, nearest_anchors
from mvhoi.models.mdop.checkpoints import Networks
from mvhoi.models.mdop.framing import chosen_photos, reference_picture
from mvhoi.priors.mdop.drive import FARTHEST, Drive
from mvhoi.priors.mdop.photo_states import as_state, rolled
from mvhoi.priors.mdop.rollout import Rollout
from mvhoi.vision.crops import BLANK, recrop

PHOTO_PENALTY = 0.05  # In cosine. A photo's pose is only guessed, so the first picture wins a near tie.


class Transfer:
    """Given photos at azimuths and elevations (N, 2), and the picture that the object starts as."""

    def __init__(self, networks: Networks, photos: Sequence[Cutout], angles: Array, first: Cutout) -> None:
        config, chosen = networks.mdop.config, chosen_photos(angles) if len(photos) else np.empty(0, int)
        pictures = np.array([reference_picture(photos[i], config) for i in chosen], np.uint8)
        self.rollout = Rollout(networks, pictures.reshape(-1, config.side, config.side, 3), angles[chosen, 0])
        self._first, self._photos = first, [photos[i] for i in chosen]
        self._aims = [Rotation.from_euler("y", -azimuth).as_matrix() for azimuth in angles[chosen, 0]]
        self._photo_state = cache(lambda i: as_state(self.rollout, self._photos[i], self._aims[i])[0])
        self.start, self.window = as_state(self.rollout, first, np.eye(3))

    def _restart(self, goal: Array) -> Anchor | None:
        """The first picture or the photo that was taken from nearest a rotation's line of sight."""
        assert self.start.rotation is not None
        nearness = np.array(
            [aim[2] @ goal[2] - PHOTO_PENALTY for aim in self._aims] + [self.start.rotation[2] @ goal[2]]
        )
        if nearness.max() < np.cos(FARTHEST):
            return None
        best = int(nearness.argmax())
        return rolled(self.start if best == len(self._aims) else self._photo_state(best), goal)

    def _trajectory(self, drive: Drive) -> Array | None:
        return None if drive.course is None else drive.course @ self.start.rotation

    def anchors(self, drive: Drive) -> Iterator[Anchor]:
        """One for every fourth frame, from frame 0."""
        trajectory = self._trajectory(drive)
        yield self.start
        goals = None if trajectory is None else trajectory[ANCHOR_STRIDE::ANCHOR_STRIDE]
        yield from self.rollout.run(self.start, drive, goals, self._restart)

    def frames(self, drive: Drive, count: int) -> Iterator[Anchor]:
        """One for every frame. Between anchors the nearest is rotated on, or held if it cannot be steered."""
        trajectory, anchors = self._trajectory(drive), enumerate(self.anchors(drive))
        place, nearest = next(anchors)
        for frame, wanted in enumerate(nearest_anchors(count)):
            if wanted > place:
                place, nearest = next(anchors)
            yield (
                nearest
                if trajectory is None or frame % ANCHOR_STRIDE == 0
                else self.rollout.towards(nearest, trajectory[frame])
            )

    def framed(self, anchor: Anchor) -> Array:
        """uint8 RGBA on white, framed like the first picture."""
        first, size = self._first, (self._first.mask.shape[1], self._first.mask.shape[0])
        if anchor is self.start:
            return np.where(first.mask[..., None], cv2.cvtColor(first.picture, cv2.COLOR_RGB2RGBA), BLANK)
        return recrop(anchor.picture ^ BLANK, self.window, Box(0, 0, *size), size, outside=0, cubic=True) ^ BLANK
