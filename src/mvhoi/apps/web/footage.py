"""The video on the page: the user's clicks, and the track that follows from them."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Track
from mvhoi.media.clip import Clip
from mvhoi.media.decoding import open_video
from mvhoi.media.excerpts import shrunk
from mvhoi.models.motion.runtime import load_reader
from mvhoi.models.perception.view import load_perception
from mvhoi.models.segmentation.proposals import NO_POINTS, Points, Selection
from mvhoi.models.segmentation.selection import refusal, search_by_points
from mvhoi.scene.analysis import analyse
from mvhoi.scene.frame_mask import mask_in_frame
from mvhoi.scene.tracking.prompts import Prompts
from mvhoi.vision.crops import recrop
from mvhoi.vision.masks import grow

SHOWN_SIDE = 960
PLAYLISTS = "hls", "concat", "dash", "imf"  # They could name any video on this machine.
TINT, TINT_OPACITY = np.array([255, 0, 200]), 0.4
MARKER = 0.012  # A click's radius, over the picture's longer side.
HIT_RADIUS = 1.5  # In those radii; a new click this near an old one removes it.


class Footage:
    def __init__(self, path: Path, device: str) -> None:
        with open_video(path) as (container, _):
            if container.format.name in PLAYLISTS:
                raise InputError(f"{path} is a playlist; add the video itself")
        self.clip, self._device = Clip.open(path), device
        self.clicks: dict[int, list[tuple[float, float]]] = {}  # by frame, the first clicked first
        self._masks: dict[int, Selection] = {}
        self._track: tuple[object, Track] | None = None  # with what it was made from

    def shown(self, index: int) -> Array:
        """A frame with its clicks, and with the mask that they or the track give."""
        frame = self.clip.frame(self.clip.checked(index))
        picture, mask = shrunk(frame, SHOWN_SIDE), None
        size: tuple[int, int] = picture.shape[1], picture.shape[0]
        if clicked := self._masks.get(index):
            mask = recrop(clicked.mask * np.uint8(255), clicked.view.box, frame.whole, size, outside=0) > 127
        elif self._track:
            mask = mask_in_frame(self._track[1], index, size)
        if mask is not None and mask.any():
            picture[mask] = (1 - TINT_OPACITY) * picture[mask] + TINT_OPACITY * TINT
            picture[grow(mask, 2) & ~mask] = TINT
        for point in self.clicks.get(index, ()):
            at = np.rint(np.array(point) * size / frame.size).astype(int)
            for share, colour in ((1, (255, 255, 255)), (0.7, (0, 0, 0))):
                cv2.circle(picture, at, round(share * MARKER * max(size)) + 1, colour, -1, cv2.LINE_AA)
        return picture

    def click(self, index: int, shown_at: tuple[int, int]) -> None:
        """Add a click on the picture that `shown` gave, or take away the one that is there."""
        point = np.minimum(
            (np.array(shown_at) + 0.5) * max(max(self.clip.size) / SHOWN_SIDE, 1), np.array(self.clip.size) - 1
        )
        points = self.clicks.get(index, [])
        others = [one for one in points if np.linalg.norm(one - point) > HIT_RADIUS * MARKER * max(self.clip.size)]
        self.clicks[index] = others if others != points else [*points, (float(point[0]), float(point[1]))]
        if not self.clicks[index]:
            self.clear(index)

    def clear(self, index: int) -> None:
        self.clicks.pop(index, None)
        self._masks.pop(index, None)

    def selecting(self, index: int) -> Iterator[None]:
        """Yields whenever the frame's mask has become better."""
        if index not in self.clicks:
            return
        found, points = None, Points(np.array(self.clicks[index]), NO_POINTS)
        for found in search_by_points(load_perception(self._device), self.clip.frame(index), points):
            self._masks[index] = found
            yield
        if refusal(found):
            self.clear(index)
            raise InputError("there is no object there; click the middle of the product in the hand")

    @property
    def _all_clicks(self) -> list[tuple[float, float, int]]:
        return [(*point, index) for index, points in self.clicks.items() for point in points]

    def is_tracked(self, start: float | None, end: float | None) -> bool:
        return self._track is not None and self._track[0] == (self._all_clicks, start, end)

    def track(self, start: float | None, end: float | None, log: Progress) -> Track:
        if not (clicks := self._all_clicks):
            raise InputError("click the product in the video first")
        if self._track is None or not self.is_tracked(start, end):
            prompts = Prompts.check(
                self.clip, clicks, None, None, next(iter(self.clicks)), self.clip.between(start, end)
            )
            self._track = (
                (clicks, start, end),
                analyse(self.clip, prompts, self._device, load_reader(self._device), log),
            )
        return self._track[1]
