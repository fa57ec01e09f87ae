"""One clock for all containers: from the timestamps in a file to those at which a player shows its frames."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Self

import numpy as np

REORDER_FRAMES = 16  # The furthest that H.264 and HEVC store a frame from its place.
JUMP_SECONDS = 10  # In a transport stream, a longer step is a discontinuity. FFmpeg's own threshold.
PRIMING_SECONDS = 0.1  # Sound that leads the picture by less is the encoder's priming.


@dataclass(frozen=True)
class Segment:
    """A stretch without a discontinuity, in seconds. Files that were joined end to end have several."""

    start: Fraction  # on the file's clock
    end: Fraction
    shift: Fraction  # from the file's clock to ours

    def distance(self, seconds: Fraction) -> Fraction:
        return max(self.start - seconds, seconds - self.end, Fraction(0))


@dataclass(frozen=True)
class Clock:
    time_base: Fraction
    stamps: list[int]  # each frame's time in units of `time_base`, strictly rising
    last_duration: int
    segments: list[Segment]

    @classmethod
    def even(cls, count: int, rate: Fraction) -> Self:
        return cls(1 / rate, list(range(count)), 1, [Segment(Fraction(0), count / rate, Fraction(0))])

    @classmethod
    def of(
        cls,
        times: Sequence[tuple[int | None, int]],
        time_base: Fraction,
        rate: Fraction,
        sound: Sequence[float],
        joinable: bool,
    ) -> Self:
        """
        Args:
            times: Each frame's timestamp and duration in the file, in the order shown.
            rate: Nominal frames a second, for frames that lack either.
            sound: The sorted times of the file's sound packets, in seconds.
            joinable: The container allows discontinuities, as MPEG-TS does.
        """
        period, stated = max(1, round(1 / (rate * time_base))), list[int]()
        for stamp, _ in times:  # Raw streams have no timestamps.
            stated.append(stamp if stamp is not None else stated[-1] + period if stated else 0)
        stated = _in_presentation_order(stated, joinable)

        def jumps(before: int, after: int) -> bool:
            if after < before or not joinable or (after - before) * time_base <= JUMP_SECONDS:
                return after < before
            # A picture that is held while the sound goes on is no discontinuity.
            middle = float((before + after) * time_base / 2)
            return bisect.bisect(sound, middle - 1) == bisect.bisect(sound, middle + 1)

        cuts = [0, *(index for index, pair in enumerate(pairwise(stated), 1) if jumps(*pair)), len(stated)]
        stamps, segments = list[int](), []
        reached = round(_lead(float(stated[0] * time_base), sound, len(cuts) > 2) / time_base)
        for first, stop in pairwise(cuts):
            shift, duration = reached - stated[first], times[stop - 1][1] or period
            for stamp in stated[first:stop]:  # Broken files repeat timestamps.
                stamps.append(max(stamp + shift, stamps[-1] + 1) if stamps else stamp + shift)
            reached = stamps[-1] + duration
            segments.append(Segment(stated[first] * time_base, (reached - shift) * time_base, shift * time_base))
        return cls(time_base, stamps, reached - stamps[-1], segments)


def _in_presentation_order(stamps: list[int], joinable: bool) -> list[int]:
    """AVI, and files remuxed from raw streams, stamp B-frames in the order of decoding."""
    displacement = np.abs(np.argsort(stamps, kind="stable") - np.arange(len(stamps))).max()
    replayed = joinable and len(set(stamps)) < len(stamps)
    return sorted(stamps) if displacement <= REORDER_FRAMES and not replayed else stamps


def _lead(first_frame: float, sound: Sequence[float], joined: bool) -> float:
    """Seconds for which sound plays before the first frame. A file whose sound starts at zero keeps its times."""
    if not sound or joined:  # The earliest sound of a joined file may be any part's.
        return 0
    lead = first_frame - max(sound[0], 0)
    return lead if lead > (PRIMING_SECONDS if sound[0] > 0 else 0) else 0


class Follower:
    """Puts the packets of a sound or subtitle track on the picture's clock, across its discontinuities."""

    def __init__(self, clock: Clock) -> None:
        self._segments, self._index = clock.segments, 0
        self._previous: Fraction | None = None

    def shift(self, start: Fraction, duration: Fraction) -> Fraction | None:
        """Seconds to add to the next packet's time, or None if it overhangs a join."""
        previous, self._previous, last = self._previous, start, len(self._segments) - 1
        if previous is None or not 0 <= start - previous <= JUMP_SECONDS:
            first = min(self._index + (previous is not None and start < previous), last)
            self._index = min(range(first, last + 1), key=lambda index: self._segments[index].distance(start))
        segment, middle = self._segments[self._index], start + duration / 2
        if (self._index > 0 and middle < segment.start) or (self._index < last and middle >= segment.end):
            return None
        return segment.shift
