"""A video, read as a player shows it, in either direction, a few frames at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path
from typing import Self

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.clock import Clock
from mvhoi.media.colour import Colour
from mvhoi.media.decoding import VideoFile
from mvhoi.media.frame import Frame
from mvhoi.media.metadata import Metadata
from mvhoi.media.patterns import is_sequence
from mvhoi.media.stills import USUAL_RATE, Stills
from mvhoi.media.survey import survey

REVERSE_PIXELS = 64_000_000  # Pixels held at once while reading backwards.


@dataclass(frozen=True, eq=False)
class Clip:
    path: Path  # a file, or a folder or a pattern of pictures
    size: tuple[int, int]  # displayed width and height
    pixel_aspect: Fraction  # of the upright stored pixels
    rate: Fraction  # nominal frames a second
    clock: Clock
    _source: VideoFile | Stills
    metadata: Metadata = field(default_factory=Metadata)
    notes: list[str] = field(default_factory=list)  # what the user should know of how it is read

    @classmethod
    def open(cls, path: Path) -> Self:
        if is_sequence(path):
            return cls.of_pictures(path)
        found = survey(path)
        (width, height), aspect = found.file.layout.cropped, found.pixel_aspect
        size = round(width * aspect), height
        if found.file.layout.sideways:
            size, aspect = (size[1], size[0]), 1 / aspect
        return cls(path, size, aspect, found.rate, found.clock, found.file, found.metadata, found.notes)

    @classmethod
    def of_pictures(cls, path: Path) -> Self:
        stills = Stills.open(path)
        (width, height), aspect, rate = stills.size, stills.pixel_aspect, stills.rate or USUAL_RATE
        size, clock = (round(width * aspect), height), Clock.even(len(stills.paths), rate)
        notes = [f"{path} is taken to be at {rate} frames a second"] * (not stills.rate) + stills.notes
        return cls(path, size, aspect, rate, clock, stills, stills.metadata, notes)

    @property
    def name(self) -> Path:
        """For messages."""
        return self.path

    @property
    def stills(self) -> Stills | None:
        return self._source if isinstance(self._source, Stills) else None

    @property
    def numbers(self) -> Sequence[int]:
        """Of the frames, as their files are named."""
        return self.stills.numbers if self.stills else range(len(self))

    @property
    def time_base(self) -> Fraction:
        return self.clock.time_base

    @property
    def stamps(self) -> list[int]:
        return self.clock.stamps

    def __len__(self) -> int:
        return len(self.stamps)

    def times(self) -> Iterator[tuple[int, int]]:
        """Each frame's timestamp and duration."""
        ticks = [*self.stamps, self.stamps[-1] + self.clock.last_duration]
        return ((start, end - start) for start, end in pairwise(ticks))

    def seconds(self) -> Array:
        """When each frame appears, counted from the first."""
        return (np.array(self.stamps) - self.stamps[0]) * float(self.time_base)

    def between(self, start: float | None, end: float | None) -> range:
        """The frames that appear from `start` until just before `end`, in seconds."""
        start, end, seconds = start or 0, np.inf if end is None else end, self.seconds()
        frames = range(*np.searchsorted(seconds, (start - 1e-4, end - 1e-4)))
        if not frames or not 0 <= start < end:
            raise InputError(
                f"no frame lies between --start and --end; the last of {self.name} is at {seconds[-1]:.2f} s"
            )
        return frames

    def checked(self, frame: float) -> int:
        if not (0 <= frame < len(self) and frame == int(frame)):
            raise InputError(f"frame {frame:g} is not in {self.name}, whose frames are 0 to {len(self) - 1}")
        return int(frame)

    def frames(self, start: int = 0) -> Iterator[Frame]:
        chromaticities = self.stills.chromaticities if self.stills else ()
        for index, stored in enumerate(self._source.frames(start), start):
            yield Frame(index, stored, self.size, replace(Colour.of(stored), chromaticities=chromaticities))

    def frames_backwards(self, start: int) -> Iterator[Frame]:
        block = max(4, REVERSE_PIXELS // (self.size[0] * self.size[1]))
        for end in range(start + 1, 0, -block):
            first = max(0, end - block)
            yield from reversed(list(islice(self.frames(first), end - first)))

    def frame(self, index: int) -> Frame:
        return next(self.frames(index))
