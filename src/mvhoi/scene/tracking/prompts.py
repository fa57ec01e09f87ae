"""How the user points the object out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Self

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.media.masks import Masks
from mvhoi.models.sam import Sam
from mvhoi.models.segmentation.candidates import Selection
from mvhoi.models.segmentation.prompted import select_by_box, select_by_clicks, select_by_mask

Click = Sequence[float]  # x, y and, optionally, the frame


@dataclass(frozen=True, eq=False)
class Prompt:
    """What is known of the object in one frame: at least one of these."""

    clicks: Array = field(default_factory=lambda: np.empty((0, 2)))
    box: Array | None = None  # (2, 2), two opposite corners
    mask: Array | None = None  # spans the whole picture, at any size

    def select(self, sam: Sam, frame: Frame) -> Selection:
        if self.mask is not None:
            found, where = select_by_mask(sam, frame, self.mask), "in the mask"
        elif self.box is not None:
            found, where = select_by_box(sam, frame, self.box), "in the box"
        else:
            found, where = select_by_clicks(sam, frame, self.clicks), "at {:g},{:g}".format(*self.clicks[0])
        if found is None:
            raise InputError(f"there is no object to track {where} in frame {frame.index}; point at the held product")
        return found


def _numbers(values: Sequence[float], counts: tuple[int, ...], form: str) -> Array:
    if (
        np.ndim(values) != 1
        or len(values) not in counts
        or not all(isinstance(v, Real) and np.isfinite(v) for v in values)
    ):
        raise InputError(f"{form}, not {values!r}")
    return np.array(values, float)


@dataclass(frozen=True, eq=False)
class Prompts:
    at: int  # where tracking starts
    by_frame: dict[int, Prompt]
    span: range  # the frames to track through
    masks: Masks | None = None  # set if the user has a mask for every frame

    @classmethod
    def check(
        cls,
        clip: Clip,
        click: Click | Sequence[Click] | None,
        box: Sequence[float] | None,
        mask: Path | None,
        at: int | None,
        span: range | None = None,
    ) -> Self:
        """Check the user's prompts against the clip. `at` defaults to the first frame that has one."""
        clicks = [] if click is None else [click] if len(click) and np.isscalar(click[0]) else list(click)
        points = [_numbers(one, (2, 3), "a click is X,Y or X,Y@FRAME") for one in clicks]  # type: ignore[arg-type]
        if (box is not None) + (mask is not None) + any(len(point) == 2 for point in points) > 1:
            raise InputError("give only one of --click, --box and --mask")
        if box is None and mask is None and not points:
            raise InputError("point the object out with --click, --box or --mask")
        span = span or range(len(clip))

        def checked(frame: float) -> int:
            if clip.checked(frame) not in span:
                raise InputError(
                    f"frame {frame:g} is outside --start and --end, which keep frames {span[0]} to {span[-1]}"
                )
            return int(frame)

        start = checked(span[0] if at is None else at)
        width, height = clip.size
        clicked: dict[int, list[Array]] = {}
        for x, y, *frame in points:
            if not (0 <= x < width and 0 <= y < height):
                raise InputError(f"the click {x:g},{y:g} is outside the {width}x{height} picture")
            clicked.setdefault(checked(frame[0]) if frame else start, []).append(np.array([x, y]))
        by_frame = {frame: Prompt(np.array(group)) for frame, group in clicked.items()}
        if box is not None:
            corners = np.sort(_numbers(box, (4,), "a box is X0,Y0,X1,Y1").reshape(2, 2), 0)
            if corners.min() < 0 or (corners[1] > clip.size).any() or np.ptp(corners, axis=0).min() < 4:
                raise InputError(
                    f"the box must lie inside the {width}x{height} picture and be at least 4 pixels a side"
                )
            by_frame[start] = Prompt(box=corners)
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
        elif start not in by_frame:
            if at is not None:
                raise InputError(f"there is no click in frame {at}, where tracking is to start")
            start = min(by_frame)
        return cls(start, by_frame, span)
