"""A project's video, track and product, kept open between requests."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TypeVar

import av

from mvhoi.media.clip import Clip
from mvhoi.media.elements import Cursor
from mvhoi.media.frame import Frame, planes_of
from mvhoi.media.storage import load_product, load_track

Value = TypeVar("Value")
_forgetters: list[Callable[[], None]] = []


def remembered(function: Callable[..., Value]) -> Callable[..., Value]:
    """With its last two results kept. A project's files never change, so their paths stand for them."""
    cached = lru_cache(2)(function)
    _forgetters.append(cached.cache_clear)
    return cached


def forget() -> None:
    """Close every file, so that a project can be deleted."""
    for clear in _forgetters:
        clear()


class OpenClip(Clip):
    """The frame that was read last, and those just after it, come without seeking."""

    @cached_property
    def _cursor(self) -> Cursor[Frame]:
        return Cursor(self.frames)

    def frame(self, index: int) -> Frame:
        """A copy, since a swap draws on its frame."""
        frame = self._cursor[self.checked(index)]
        stored = av.VideoFrame(frame.stored.width, frame.stored.height, frame.stored.format.name)
        for copy, plane in zip(planes_of(stored), planes_of(frame.stored), strict=True):
            copy[:] = plane
        return replace(frame, stored=stored, size=self.size)

    def resized(self, size: tuple[int, int]) -> "OpenClip":
        """As if it were displayed at another size. The two share their decoded frames."""
        other = replace(self, size=size)
        vars(other)["_cursor"] = self._cursor
        return other


open_clip, open_track, open_product = remembered(OpenClip.open), remembered(load_track), remembered(load_product)
# The page reads ahead through this one, which leaves the other at the playhead.
open_reel = remembered(OpenClip.open)
