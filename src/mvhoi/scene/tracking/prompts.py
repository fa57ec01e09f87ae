"""How the user points the object out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.parsing import parse_number
from mvhoi.core.types import Array
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.media.masks import Masks
from mvhoi.models.perception.view import Perception
from mvhoi.models.segmentation.proposals import NO_POINTS, Points, Selection
from mvhoi.models.segmentation.selection import (
    held_objects,
    refusal,
    select_by_box,
    select_by_mask,
    select_by_points,
    select_held,
)
from mvhoi.scene.tracking.held import held_longest

Click = Sequence[float | str]  # x and y, in pixels or as in "30%", and optionally the frame
Clicks = Click | Sequence[Click] | None


@dataclass(frozen=True, eq=False)
class Prompt:
    """What is known of the object in one frame. With no click, box or mask, it is what a hand holds there."""

    clicks: Array = field(default_factory=NO_POINTS.copy)
    box: Array | None = None  # (2, 2), two opposite corners
    mask: Array | None = None  # spans the whole picture, at any size
    excluded: Array = field(default_factory=NO_POINTS.copy)
    held: Array | None = None  # a point on which of the held things is meant; by default the surest

    def select(self, perception: Perception, frame: Frame) -> Selection:
        if self.mask is not None:
            found, where = select_by_mask(perception, frame, self.mask), "in the mask"
        elif self.box is not None:
            found, where = select_by_box(perception, frame, self.box, self.excluded), "in the box"
        elif len(self.clicks):
            found = select_by_points(perception, frame, Points(self.clicks, self.excluded))
            where = "at {:g},{:g}".format(*self.clicks[0])
        else:
            held, where = held_objects(view := perception.view(frame)), "in a hand"
            if self.held is not None:
                x, y = np.rint(view.box.to_crop(self.held)).astype(int)
                held.sort(key=lambda mask: not mask[y, x])
            found = select_held(perception, frame, view, held[0], self.excluded) if held else None
        # A user who has drawn a mask is taken at their word.
        if (why := refusal(found)) and (found is None or self.mask is None):
            raise InputError(f"{why} {where} in frame {frame.index}; point at the held product")
        assert found is not None
        return found


def _numbers(values: Sequence[float | str], counts: tuple[int, ...], form: str, wholes: Sequence[int]) -> Array:
    """`wholes` are what the first values are a share of, where they are given in percent."""
    numbers = list(values) if np.ndim(values) == 1 else []
    for place, (value, whole) in enumerate(zip(numbers, wholes, strict=False)):
        if isinstance(value, str) and value.endswith("%"):
            numbers[place] = parse_number(value[:-1], form) / 100 * (whole - 1)
    if len(numbers) not in counts or not all(isinstance(v, Real) and np.isfinite(v) for v in numbers):
        raise InputError(f"{form}, not {values!r}")
    return np.array(numbers, float)


def _points(given: Clicks, name: str, size: tuple[int, int]) -> list[Array]:
    clicks: Any = [] if given is None else [given] if len(given) and np.isscalar(given[0]) else given
    points = [_numbers(one, (2, 3), f"a {name} is X,Y or X,Y@FRAME", size) for one in clicks]
    for x, y, *_ in points:
        if not (0 <= x < size[0] and 0 <= y < size[1]):
            raise InputError(f"the {name} {x:g},{y:g} is outside the {size[0]}x{size[1]} picture")
    return points


@dataclass(frozen=True, eq=False)
class Prompts:
    at: int  # where tracking starts
    by_frame: dict[int, Prompt]  # empty if the object is to be found
    span: range  # the frames to track through
    masks: Masks | None = None  # set if the user has a mask for every frame

    def resolved(self, perception: Perception, clip: Clip) -> Self:
        """With a prompt for the object that is held longest, if nothing points one out."""
        if self.by_frame:
            return self
        at, point = held_longest(perception, clip, self.span)
        return replace(self, at=at, by_frame={at: Prompt(held=np.array(point))})

    @classmethod
    def check(
        cls,
        clip: Clip,
        click: Clicks,
        box: Sequence[float | str] | None,
        mask: Path | None,
        at: int | None,
        span: range | None = None,
        exclude: Clicks = None,
    ) -> Self:
        """Check the user's prompts against the clip. `at` defaults to the first frame that has one."""
        points, excluded = _points(click, "click", clip.size), _points(exclude, "point to exclude", clip.size)
        if (box is not None) + (mask is not None) + any(len(point) == 2 for point in points) > 1:
            raise InputError("give only one of --click, --box and --mask")
        if mask is not None and any(len(point) == 2 for point in excluded):
            raise InputError("--mask already says what the object is; beside it, --exclude needs an @FRAME")
        span, (width, height) = span or range(len(clip)), clip.size

        def checked(frame: float) -> int:
            if clip.checked(frame) not in span:
                raise InputError(
                    f"frame {frame:g} is outside --start and --end, which keep frames {span[0]} to {span[-1]}"
                )
            return int(frame)

        start, by_frame = checked(span[0] if at is None else at), dict[int, Prompt]()
        for name, group in (("clicks", points), ("excluded", excluded)):
            for x, y, *frame in group:
                prompt = by_frame.get(index := checked(frame[0]) if frame else start, Prompt())
                by_frame[index] = replace(prompt, **{name: np.vstack([getattr(prompt, name), (x, y)])})
        if box is not None:
            corners = np.sort(_numbers(box, (4,), "a box is X0,Y0,X1,Y1", 2 * clip.size).reshape(2, 2), 0)
            if corners.min() < 0 or (corners[1] > clip.size).any() or np.ptp(corners, axis=0).min() < 4:
                raise InputError(
                    f"the box must lie inside the {width}x{height} picture and be at least 4 pixels a side"
                )
            by_frame[start] = replace(by_frame.get(start, Prompt()), box=corners)
        elif mask is not None:
            masks = Masks(mask, clip)
            marked = zip(range(start, span.stop), masks.read(start if masks.every_frame else 0), strict=False)
            frame_and_mask = next(((frame, one) for frame, one in marked if one.any() or at is not None), None)
            if frame_and_mask is None or not frame_and_mask[1].any():
                raise InputError(f"the mask {mask} marks nothing" + f" in frame {at}" * (at is not None))
            start = frame_and_mask[0]
            return cls(
                start, {start: Prompt(mask=frame_and_mask[1])} | by_frame, span, masks if masks.every_frame else None
            )
        elif at is None:
            start = min([frame for frame, one in by_frame.items() if len(one.clicks)] or by_frame, default=start)
        elif points and start not in by_frame:
            raise InputError(f"there is no click in frame {at}, where tracking is to start")
        else:
            by_frame.setdefault(start, Prompt())
        return cls(start, by_frame, span)
