"""Following the object through a clip, in one direction.

SAM runs on key frames only, and more often where the picture changes fast; optical flow gives the masks between.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

import cv2
import numpy as np

from mvhoi.crops import recrop, window_round
from mvhoi.devices import mapped
from mvhoi.imaging import best_shift, bounds, pixel_grid
from mvhoi.media.frame import Frame
from mvhoi.tracking.follower import LEAST_AREA, Follower, distance_map, look_at
from mvhoi.tracking.prompts import Prompt
from mvhoi.tracking.sighting import HALF, Sighting, between_keys, carry_forwards, link
from mvhoi.types import WINDOW, Array, Box

RUN_LENGTH = 96  # Sightings held at once, which bounds memory.
LONGEST_GAP = 6  # Frames from one key frame to the next.
STRAIN = 6.5  # Change of shape, in pixels at half size, that flow is trusted to carry.
JOLT = 7  # Such change in one step, where flow has failed: a knock, or a jump cut within one scene.
SUDDEN = 0.06  # Of the window: a change of speed that will not last.
SEARCH_EVERY = 4
AGREEMENT = 0.8  # The IoU of two masks of one object.
CUT = 22  # Mean change of a thumbnail, out of 255, that one frame's motion does not bring.

# Sightings in consecutive frames. The first and the last are key frames; the first may end the run before.
Run = list[Sighting]


def _strain(previous: Sighting, current: Sighting) -> float:
    """How much the object's shape, and what flow fails to explain, changed in one frame."""
    assert current.to_previous is not None
    region = current.distance > -8
    if not region.any():
        return np.inf
    steps = (current.to_previous - pixel_grid(HALF))[region]
    unexplained = cv2.absdiff(carry_forwards(previous.small, current), current.small)[region].max(-1) > 32
    return float(np.linalg.norm(steps - np.median(steps, 0), axis=1).mean() + 12 * unexplained.mean())


def is_cut(before: Array, after: Array) -> bool:
    """Whether thumbnails differ by more than a swing of the camera accounts for."""
    change = cv2.absdiff(before, after).mean()
    return bool(change > CUT and change * best_shift(before, after, 4)[1] > CUT)


def _mark_fading(sightings: Run) -> None:
    """Given sightings that lead away from a moment without the object, mark those before it is in full view."""
    areas = [sighting.area for sighting in sightings[:40]]
    if areas and areas[0] < 0.6 * (usual := np.percentile(areas, 75)):
        for sighting in takewhile(lambda one: one.area < 0.9 * usual, sightings):
            sighting.fading = True


def _in_window(mask: Array, frame: Frame, box: Box) -> Array:
    return recrop(mask.astype(np.float32), frame.whole, box, WINDOW, outside=0) > 0.5


def _agree(sighting: Sighting, mask: Array) -> bool:
    return bool((sighting.mask & mask).sum() > AGREEMENT * (sighting.mask | mask).sum())


def _centre(sighting: Sighting) -> Array:
    return sighting.box.from_crop(bounds(sighting.distance > 0)[0], HALF)


@dataclass(eq=False)
class Tracker:
    follower: Follower
    prompts: dict[int, Prompt]
    _run: list[Sighting] = field(default_factory=list)
    _continues: bool = False
    _prompted: bool = True  # the run starts where the user pointed
    _strain: float = 0
    _missed: deque[Frame] = field(default_factory=lambda: deque(maxlen=2 * SEARCH_EVERY))
    _failures: int = 0
    _last_window: Box | None = None
    _masks_rule: bool = False  # the latest sightings have the user's masks, which SAM must not replace

    def follow(self, first: Sighting, frames: Iterator[Frame], masks: Iterator[Array] | None) -> Iterator[Run]:
        """Track on from a prompted sighting. `frames`, and `masks` if the user has them all, start at its frame."""
        self._run, thumbnail = [first], next(frames).thumbnail()
        self.follower.forget_recent()
        if masks:
            next(masks)
            self._masks_rule = self.prompts[first.index].mask is not None
        for frame, latest in mapped(lambda frame: (frame, frame.thumbnail()), frames):
            previous, thumbnail, mask = thumbnail, latest, next(masks) if masks else None
            if is_cut(previous, thumbnail):
                yield from self._end_shot()
            if frame.index in self.prompts:
                yield from self._correct(frame)
            elif mask is not None and (self._masks_rule or not self._run):
                yield from self._take(frame, mask)
            elif self._run:
                yield from self._advance(frame)
                # A click overrules the user's masks until they agree with it again.
                if mask is not None and self._run and _agree(self._run[-1], _in_window(mask, frame, self._run[-1].box)):
                    self._masks_rule = True
            if not self._run and not masks:
                self._miss(frame)
            if len(self._run) >= RUN_LENGTH and self._run[-1].is_key:
                yield self._finished()
                self._run, self._continues = self._run[-1:], True
        yield from self._end_shot()

    def _finished(self) -> Run:
        if not self._continues and not self._prompted:
            _mark_fading(self._run)
        self._prompted = False
        return self._run

    def _pending(self) -> int:
        """How many sightings have come since the last key frame."""
        return next(count for count, sighting in enumerate(reversed(self._run)) if sighting.is_key)

    def _next_window(self) -> Box:
        last, centres = self._run[-1], list(map(_centre, self._run[-3:]))
        *_, before, step = np.diff([centres[0]] * 2 + centres, axis=0)
        if np.linalg.norm(step - before) > SUDDEN * last.box.width:
            step = before * (step @ before > 0)
        return self.follower.window_for(last, np.clip(step, -0.2 * last.box.width, 0.2 * last.box.width))

    def _append(self, sighting: Sighting) -> bool:
        """Add a sighting, with its mask carried by flow unless it has one. Return whether SAM is due."""
        previous = self._run[-1]
        link(previous, sighting)
        if not (sighting.distance > 0).any():
            sighting.distance = carry_forwards(previous.distance, sighting)
        self._run.append(sighting)
        self._strain = _strain(previous, sighting) + (0 if previous.is_key else self._strain)
        return self._strain > STRAIN or self._pending() >= LONGEST_GAP or sighting.mask.sum() < 8 * LEAST_AREA

    def _settle(self) -> bool:
        """Make the latest sighting a key frame. If the object is gone, drop the sightings since it went."""
        pending = self._pending()
        if not pending:
            return True
        if self._masks_rule:
            self.follower.encode(self._run[-1])
            return True
        if self.follower.segment(self._run[-1]):
            span = self._run[-pending - 1 :]
            for sighting, distance in zip(
                span, between_keys(span, {0: span[0].distance, pending: span[-1].distance}), strict=True
            ):
                sighting.distance = distance
            return True
        unsure, self._run = self._run[-pending:-1], self._run[:-pending]
        for sighting in unsure:
            if not self.follower.segment(sighting):
                break
            self._run.append(sighting)
        _mark_fading(self._run[::-1])
        return False

    def _close(self) -> Iterator[Run]:
        if self._run:
            self._settle()
            self._last_window = self._run[-1].box
            if len(self._run) > self._continues:
                yield self._finished()
        self._run, self._continues = [], False

    def _advance(self, frame: Frame) -> Iterator[Run]:
        sighting, borne = look_at(frame, self._next_window()), self._strain * (self._pending() > 0)
        due = self._append(sighting)
        if borne and self._strain - borne > JOLT:  # No mask may be carried back across this step.
            self._run.pop()
            if not self._settle():
                yield from self._close()
                return
            self._run.append(sighting)
        if due and not self._settle():
            yield from self._close()

    def _correct(self, frame: Frame) -> Iterator[Run]:
        if self._run and not self._settle():
            yield from self._close()
        sighting, self._masks_rule = self.follower.prompted(frame, self.prompts[frame.index]), False
        if self._run and np.abs(sighting.box.centre - self._run[-1].box.centre).max() < 0.25 * sighting.box.width:
            self._append(sighting)
        else:
            yield from self._close()
            self._run = [sighting]
            self._missed.clear()

    def _take(self, frame: Frame, mask: Array) -> Iterator[Run]:
        """Use the user's mask. Key frames still serve the hands and the poses."""
        previous, self._masks_rule = self._run[-1].box if self._run else None, True
        sighting = look_at(frame, window_round(mask, frame.whole, previous, self.follower.least_side))
        visible = _in_window(mask, frame, sighting.box)
        if visible.sum() < LEAST_AREA:
            _mark_fading(self._run[::-1])
            yield from self._close()
            return
        sighting.distance = distance_map(visible)
        if not self._run or self._append(sighting):
            self.follower.encode(sighting)
        self._run = self._run or [sighting]

    def _end_shot(self) -> Iterator[Run]:
        if self._missed and not self._run:  # It may have come back since the last search.
            self._search()
        yield from self._close()
        self._missed.clear()
        self._failures = 0

    def _miss(self, frame: Frame) -> None:
        """A lost object is sought every few frames, and less often once it has been gone for long."""
        self._missed.append(frame)
        self._failures += 1
        if self._failures == 1 or self._failures % (SEARCH_EVERY if self._failures < 50 else 2 * SEARCH_EVERY) == 0:
            self._search()

    def _search(self) -> None:
        """Look in the latest frame; if the object is there, go back over the frames that were skipped."""
        frame = self._missed[-1]
        windows = self.follower.likely_windows(frame)[:1]
        if self._failures == 1 and self._last_window:
            windows.append(self._last_window)
        self.follower.forget_recent()
        glimpse = next(
            (one for one in (look_at(frame, box) for box in windows) if self.follower.segment(one, strict=True)), None
        )
        if glimpse is None:
            return
        found: list[Sighting] = []
        for missed in reversed(self._missed):
            last = found[-1] if found else glimpse
            sighting = look_at(
                missed, window_round(last.mask, last.box, last.box if found else None, self.follower.least_side)
            )
            if not self.follower.segment(sighting):
                break
            found.append(sighting)
        self._run = found[::-1] or [glimpse]
        for previous, current in zip(self._run, self._run[1:], strict=False):
            link(previous, current)
        self._missed.clear()
        self._failures = 0
