"""Decoding a video file once, since only that gives its true frame count and length, and finds damage."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags

from mvhoi.core.errors import InputError
from mvhoi.media.clock import Clock
from mvhoi.media.decoding import VideoFile, decode, open_video
from mvhoi.media.layout import Layout
from mvhoi.media.limits import MAX_FRAMES, MAX_SECONDS, check_frame_size
from mvhoi.media.metadata import Metadata

EBML_HEADER, MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
SLACK_FRAMES = 0.5  # Stated lengths are rounded.
SLACK_SECONDS = 1  # The same, where nothing but the stated length speaks for a cut.


@dataclass(frozen=True)
class Survey:
    file: VideoFile
    clock: Clock
    rate: Fraction
    pixel_aspect: Fraction  # of the stored pixels, before they are turned
    metadata: Metadata
    notes: list[str]


class _Demuxer:
    """Yields the picture's packets, and notes the times of the others."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self.sound: list[float] = []  # when each sound packet starts, in seconds
        self.end = 0.0  # when the last packet of any track ends

    def __iter__(self) -> Iterator[av.Packet]:
        for packet in self._container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.stream:
                self.end = max(self.end, (stamp + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream.type == "audio":
                    self.sound.append(stamp * float(packet.time_base))
            if packet.stream is self._stream:
                yield packet


def _fraction(value: av.AVRational | None, default: Fraction) -> Fraction:
    return Fraction(value.numerator, value.denominator) if value else default


def _stated_bytes(path: Path) -> int:
    """The size that a Matroska or RIFF file gives itself. 0 for other files, and for those written as a stream."""
    with path.open("rb") as file:
        head = file.read(256)
    if head.startswith(b"RIFF"):
        return 0 if head[4:8] == b"\xff" * 4 else 8 + int.from_bytes(head[4:8], "little")
    at = head.find(MATROSKA_SEGMENT) + len(MATROSKA_SEGMENT)
    if not head.startswith(EBML_HEADER) or not len(MATROSKA_SEGMENT) <= at < len(head):
        return 0
    length = 9 - head[at].bit_length()  # EBML's variable-size integer, in which all ones means unknown.
    ones = (1 << 7 * length) - 1
    size = int.from_bytes(head[at : at + length]) & ones
    return 0 if size == ones else at + length + size


def _check_whole(
    path: Path, container: InputContainer, stream: av.VideoStream, count: int, end: float, rate: Fraction
) -> list[str]:
    """Refuse a file that lacks both bytes and frames. Return a note if it only seems to."""
    size = path.stat().st_size
    if stream.frames and any(entry.pos + entry.size > size for entry in stream.index_entries[-1:]):
        raise InputError(f"{path} is cut short: it holds {count} of its {stream.frames} frames")
    stated = (container.duration or 0) / av.time_base if container.duration_estimation_method == "stream" else 0
    if container.format.name == "avi":  # FFmpeg shortens its duration in proportion to the missing bytes.
        stated = stream.frames * float(stream.time_base)
    if _stated_bytes(path) > size and (not stated or end < stated - SLACK_FRAMES / rate):
        raise InputError(f"{path} is cut short: it ends after {count} frames")
    if end < stated - SLACK_SECONDS:
        return [f"{path} may be cut short: it ends at {end:.1f} s, and states a length of {stated:.1f} s"]
    return []


def survey(path: Path) -> Survey:
    too_long = InputError(f"{path} is too long; the limit is {MAX_SECONDS // 3600} hours and {MAX_FRAMES:,} frames")
    with open_video(path) as (container, stream):
        check_frame_size(path, (stream.codec_context.width, stream.codec_context.height))
        time_base, rate = _fraction(stream.time_base, Fraction(1, 25)), _fraction(stream.guessed_rate, Fraction(25))
        joinable = bool(container.format.flags & Flags.ts_discont.value)
        # Matroska states when it ends, not how long it lasts. With discontinuities, neither is known.
        stated = (container.duration or 0) - max(container.start_time or 0, 0)
        if stream.frames > MAX_FRAMES or (not joinable and stated > MAX_SECONDS * av.time_base):
            raise too_long
        packets = _Demuxer(container, stream)
        frames = decode(stream, packets, path)
        first, times, interlaced = next(frames, None), [], False
        if first is None:
            cut_short = _stated_bytes(path) > path.stat().st_size
            raise InputError(f"{path} " + "is cut short: it " * cut_short + "holds no frames")
        for frame in chain([first], frames):
            times.append((frame.pts, frame.duration))
            interlaced |= frame.interlaced_frame
            if len(times) > MAX_FRAMES:
                raise too_long
        notes = _check_whole(path, container, stream, len(times), packets.end, rate)
        layout, metadata = Layout.of(first, stream, interlaced), Metadata.of(container, stream, first)
        aspect = _fraction(stream.sample_aspect_ratio, Fraction(1))
    clock = Clock.of(times, time_base, rate, sorted(packets.sound), joinable)
    if (clock.stamps[-1] - clock.stamps[0]) * time_base > MAX_SECONDS:
        raise too_long
    own = [stamp for stamp, _ in times if stamp is not None]
    seekable = len(own) == len(times) and len(clock.segments) == 1 and all(a < b for a, b in pairwise(own))
    notes += [f"{path} is interlaced, and is read and written as progressive frames"] * interlaced
    return Survey(VideoFile(path, layout, own if seekable else None), clock, rate, aspect, metadata, notes)
