"""Following the object through a clip, in one direction.

SAM runs on key frames only, and more often where the picture changes fast; optical flow gives the masks between.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.media.frame import Frame
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, agree, between_keys, linked, warp_forwards
from mvhoi.scene.tracking.prompts import Prompt
from mvhoi.scene.tracking.segmenter import LEAST_AREA, Segmenter
from mvhoi.vision.crops import recrop, window_round
from mvhoi.vision.flow import best_shift
from mvhoi.vision.image import pixel_grid
from mvhoi.vision.masks import bounds

RUN_LENGTH = 96  # Sightings held at once, which bounds memory.
LONGEST_GAP = 6  # Frames from one key frame to the next.
STRAIN = 6.5  # Change of shape, in pixels at half size, that flow is trusted to carry.
JOLT = 7  # Such change in one step, where flow has failed: a knock, or a jump cut within one scene.
SUDDEN = 0.06  # Of the window: a change of speed that will not last.
SEARCH_EVERY = 4
CUT = 22  # Mean change of a thumbnail, out of 255, that one frame's motion does not bring.

# Sightings in consecutive frames. The first and the last are key frames; the first may end the run before.
Run = list[TrackedFrame]


def _strain(previous: TrackedFrame, current: TrackedFrame) -> float:
    """How much the object's shape, and what flow fails to explain, changed in one frame."""
    assert current.to_previous is not None
    region = current.distance > -8
    if not region.any():
        return np.inf
    steps = (current.to_previous - pixel_grid(HALF))[region]
    unexplained = cv2.absdiff(warp_forwards(previous.small, current), current.small)[region].max(-1) > 32
    return float(np.linalg.norm(steps - np.median(steps, 0), axis=1).mean() + 12 * unexplained.mean())


def is_cut(before: Array, after: Array) -> bool:
    """Whether thumbnails differ by more than a swing of the camera accounts for."""
    change = cv2.absdiff(before, after).mean()
    return bool(change > CUT and change * best_shift(before, after, 4)[1] > CUT)


def _with_fading(run: Run) -> Run:
    """Given frames that lead away from a moment without the object, mark those before it is in full view."""
    areas = [tracked.area for tracked in run[:40]]
    if not areas or areas[0] >= 0.6 * (usual := np.percentile(areas, 75)):
        return run
    fading = [replace(tracked, fading=True) for tracked in takewhile(lambda one: one.area < 0.9 * usual, run)]
    return fading + run[len(fading) :]


def _in_window(mask: Array, frame: Frame, box: Box) -> Array:
    return recrop(mask.astype(np.float32), frame.whole, box, WINDOW, outside=0) > 0.5


def _centre(tracked: TrackedFrame) -> Array:
    return tracked.box.from_crop(bounds(tracked.distance > 0)[0], HALF)


@dataclass(eq=False)
class Tracker:
    segmenter: Segmenter
    prompts: dict[int, Prompt]
    _run: list[TrackedFrame] = field(default_factory=list)
    _continues: bool = False
    _prompted: bool = True  # the run starts where the user pointed
    _strain: float = 0
    _missed: deque[Frame] = field(default_factory=lambda: deque(maxlen=2 * SEARCH_EVERY))
    _failures: int = 0
    _masks_rule: bool = False  # the latest sightings have the user's masks, which SAM must not replace

    def follow(self, first: TrackedFrame, frames: Iterator[Frame], masks: Iterator[Array] | None) -> Iterator[Run]:
        """Track on from a prompted sighting. `frames`, and `masks` if the user has them all, start at its frame."""
        self._run, thumbnail = [first], next(frames).thumbnail()
        self.segmenter.forget_recent()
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
                last = self._run[-1] if self._run else None
                if mask is not None and last and agree(last.mask, _in_window(mask, frame, last.box)):
                    self._masks_rule = True
            if not self._run and not masks:
                self._miss(frame)
            if len(self._run) >= RUN_LENGTH and self._run[-1].is_key:
                yield self._finished()
                self._run, self._continues = self._run[-1:], True
        yield from self._end_shot()

    def _finished(self) -> Run:
        if not self._continues and not self._prompted:
            self._run = _with_fading(self._run)
        self._prompted = False
        return self._run

    def _pending(self) -> int:
        """How many sightings have come since the last key frame."""
        return next(count for count, tracked in enumerate(reversed(self._run)) if tracked.is_key)

    def _next_window(self) -> Box:
        last, centres = self._run[-1], list(map(_centre, self._run[-3:]))
        *_, before, step = np.diff([centres[0]] * 2 + centres, axis=0)
        if np.linalg.norm(step - before) > SUDDEN * last.box.width:
            step = before * (step @ before > 0)
        return self.segmenter.window_for(last, np.clip(step, -0.2 * last.box.width, 0.2 * last.box.width))

    def _append(self, tracked: TrackedFrame) -> float:
        """Add a frame, with its mask propagated by flow unless it has one. Return this step's strain."""
        previous = self._run[-1]
        tracked = linked(previous, tracked)
        if not (tracked.distance > 0).any():
            tracked = replace(tracked, distance=warp_forwards(previous.distance, tracked))
        self._run.append(tracked)
        strain = _strain(previous, tracked)
        self._strain = strain + (0 if previous.is_key else self._strain)
        return strain

    def _key_is_due(self) -> bool:
        return self._strain > STRAIN or self._pending() >= LONGEST_GAP or self._run[-1].mask.sum() < 8 * LEAST_AREA

    def _settle(self) -> bool:
        """Make the latest frame a key frame. If the object is gone, drop the frames since it went."""
        pending = self._pending()
        if not pending:
            return True
        if self._masks_rule:
            self._run[-1] = self.segmenter.encode(self._run[-1])
            return True
        if key := self.segmenter.segment(self._run[-1]):
            span = [*self._run[-pending - 1 : -1], key]
            distances = between_keys(span, {0: span[0].distance, pending: key.distance})
            self._run[-pending - 1 :] = [replace(one, distance=its) for one, its in zip(span, distances, strict=True)]
            return True
        unsure, self._run = self._run[-pending:-1], self._run[:-pending]
        self._run += filter(None, takewhile(bool, map(self.segmenter.segment, unsure)))
        self._run = _with_fading(self._run[::-1])[::-1]
        return False

    def _close(self) -> Iterator[Run]:
        if self._run:
            self._settle()
            if len(self._run) > self._continues:
                yield self._finished()
        self._run, self._continues = [], False

    def _advance(self, frame: Frame) -> Iterator[Run]:
        follows_key = not self._pending()
        strain = self._append(TrackedFrame.of(frame, self._next_window()))
        due = self._key_is_due()
        if strain > JOLT and not follows_key:  # No mask may be propagated back across this step.
            *self._run, latest = self._run
            if not self._settle():
                yield from self._close()
                return
            self._run.append(latest)
        if due and not self._settle():
            yield from self._close()

    def _correct(self, frame: Frame) -> Iterator[Run]:
        if self._run and not self._settle():
            yield from self._close()
        tracked, self._masks_rule = (
            self.segmenter.prompted(frame, self.prompts[frame.index].select(self.segmenter.perception, frame)),
            False,
        )
        if self._run and np.abs(tracked.box.centre - self._run[-1].box.centre).max() < 0.25 * tracked.box.width:
            self._append(tracked)
        else:
            yield from self._close()
            self._run = [tracked]
            self._missed.clear()

    def _take(self, frame: Frame, mask: Array) -> Iterator[Run]:
        """Use the user's mask. Key frames still serve the hands and the poses."""
        previous, self._masks_rule = self._run[-1].box if self._run else None, True
        tracked = TrackedFrame.of(frame, window_round(mask, frame.whole, previous, self.segmenter.least_side))
        visible = _in_window(mask, frame, tracked.box)
        if visible.sum() < LEAST_AREA:
            self._run = _with_fading(self._run[::-1])[::-1]
            yield from self._close()
            return
        if not self._run:
            self._run = [self.segmenter.encode(tracked.with_mask(visible))]
            return
        self._append(tracked.with_mask(visible))
        if self._key_is_due():
            self._settle()

    def _end_shot(self) -> Iterator[Run]:
        if self._missed and not self._run:  # It may have come back since the last search.
            self._search()
        yield from self._close()
        self._missed.clear()
        self._failures = 0
        self.segmenter.identity.cut()

    def _miss(self, frame: Frame) -> None:
        """A lost object is sought every few frames, and less often once it has been gone for long."""
        self._missed.append(frame)
        self._failures += 1
        if self._failures == 1 or self._failures % (SEARCH_EVERY if self._failures < 50 else 2 * SEARCH_EVERY) == 0:
            self._search()

    def _search(self) -> None:
        """Look in the latest frame; if the object is there, go back over the frames that were skipped."""
        frame = self._missed[-1]
        windows = self.segmenter.likely_windows(frame)
        self.segmenter.forget_recent()
        tries = (self.segmenter.segment(TrackedFrame.of(frame, box)) for box in windows)
        if (detected := next(filter(None, tries), None)) is None:
            return
        found: list[TrackedFrame] = []
        for missed in reversed(self._missed):
            last = found[-1] if found else detected
            box = window_round(last.mask, last.box, last.box if found else None, self.segmenter.least_side)
            near = recrop(last.mask.astype(np.float32), last.box, box, WINDOW, outside=0) > 0.5
            if (tracked := self.segmenter.segment(TrackedFrame.of(missed, box), near)) is None:
                break
            found.append(tracked)
        found = found[::-1] or [detected]
        self._run = [found[0], *map(linked, found, found[1:])]
        self._missed.clear()
        self._failures = 0
