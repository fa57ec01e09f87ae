"""A video file, read as a player shows it, in either direction, a few frames at a time."""

import bisect
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self

import av
import av.filter
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from mvhoi.errors import InputError
from mvhoi.media.colour import Colour
from mvhoi.media.files import check_input
from mvhoi.media.frame import Frame
from mvhoi.media.stills import filmed
from mvhoi.types import Array

MAX_PIXELS = 8192 * 8192
MAX_SECONDS, MAX_FRAMES = 2 * 3600, 1_000_000
REVERSE_PIXELS = 64_000_000  # Pixels held at once while reading backwards.
# A playlist cannot send us to the network, and probing cannot allocate a frame far past the limit.
OPTIONS = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS * 9 // 8)}
PLANAR = re.compile(r"(yuvj?4(20|22|44)p|yuva4(20|22|44)p|gbra?p)((10|12|16)le)?")

# The filters that carry out a display matrix, by the signs of its four turning entries.
UPRIGHT: dict[tuple[int, ...], list[tuple[str, str | None]]] = {
    (-1, 0, 0, -1): [("hflip", None), ("vflip", None)],
    (-1, 0, 0, 1): [("hflip", None)],
    (1, 0, 0, -1): [("vflip", None)],
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """A file and its picture stream."""
    check_input(path)
    try:
        container = av.open(path.absolute(), options=OPTIONS)
    except av.FFmpegError as error:
        with path.open("rb") as file:
            cut_short = file.read(8)[4:] == b"ftyp"
        raise InputError(f"{path} is cut short: it has no index" if cut_short else f"{path} is not a video") from error
    with container:
        streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
        if not streams:
            raise InputError(
                f"{path} has sound but no picture" if container.streams.audio else f"{path} is not a video"
            )
        if streams[0].codec_context is None:
            raise InputError(f"{path} uses a video codec that cannot be decoded")
        streams[0].thread_type = "AUTO"
        yield container, streams[0]


def _decode(container: InputContainer, stream: av.VideoStream, path: Path) -> Iterator[av.VideoFrame]:
    try:
        yield from container.decode(stream)
    except av.FFmpegError as error:
        raise InputError(f"{path} is damaged or cut short: {error.strerror}") from error


def _turning_filters(frame: av.VideoFrame) -> list[tuple[str, str | None]]:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    return UPRIGHT.get(tuple(np.rint(entries / max(np.abs(entries).max(), 1)).astype(int).tolist()), [])


def _upright_planar(frames: Iterator[av.VideoFrame], like: "_Layout") -> Iterator[av.VideoFrame]:
    graph = None
    for frame in frames:
        frame = frame.reformat(like.width, like.height, like.format)
        if like.filters:
            if graph is None:
                graph = av.filter.Graph()
                source = graph.add(
                    "buffer",
                    f"video_size={frame.width}x{frame.height}:pix_fmt={like.format}:time_base={frame.time_base or 1}"
                    f":colorspace={frame.colorspace}:range={frame.color_range}",
                )
                graph.link_nodes(
                    source, *(graph.add(*step) for step in like.filters), graph.add("buffersink")
                ).configure()
            graph.vpush(frame)
            frame = graph.vpull()
        yield frame


@dataclass(frozen=True)
class _Layout:
    """The form that every frame is brought to: the first frame's, planar."""

    width: int
    height: int
    format: str
    filters: list[tuple[str, str | None]]

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        form, filters = frame.format, _turning_filters(frame)
        name = form.name
        if not PLANAR.fullmatch(name):
            alpha = "a" * (any(part.is_alpha for part in form.components) or form.has_palette)
            name = f"gbr{alpha}p" if form.is_rgb or form.has_palette else f"yuv{alpha}444p"
            name += "16le" * (max(part.bits for part in form.components) > 8)
        layout = cls(frame.width, frame.height, name, filters)
        # Chroma that is halved in one direction only cannot be turned on its side.
        return cls(frame.width, frame.height, name.replace("422", "444"), filters) if layout.sideways else layout

    @property
    def sideways(self) -> bool:
        return any(name == "transpose" for name, _ in self.filters)


@dataclass(frozen=True, eq=False)
class Clip:
    name: Path  # as the user gave it
    path: Path  # of the file that is decoded
    size: tuple[int, int]  # displayed width and height
    pixel_aspect: Fraction  # of the upright stored pixels
    time_base: Fraction
    stamps: list[int]  # each frame's time, in units of `time_base`
    last_duration: int
    rate: Fraction  # nominal frames a second
    _layout: _Layout
    _seekable: bool  # the file's own timestamps tell its frames apart

    @classmethod
    def open(cls, path: Path) -> Self:
        """Decode the file once, since only that gives its true frame count and finds damage."""
        if path.is_dir():
            film = filmed(path, MAX_PIXELS, MAX_SECONDS)
            clip = replace(cls.open(film), name=path)
            weakref.finalize(clip, film.unlink)
            return clip
        with open_video(path) as (container, stream):
            if stream.width * stream.height > MAX_PIXELS:
                raise InputError(f"{path} is too large ({stream.width}x{stream.height}); the limit is 8192x8192")
            too_long = f"{path} is too long; the limit is {MAX_SECONDS // 3600} hours and {MAX_FRAMES:,} frames"
            if (container.duration or 0) > MAX_SECONDS * av.time_base or stream.frames > MAX_FRAMES:
                raise InputError(too_long)
            frames = _decode(container, stream, path)
            first = next(frames, None)
            if first is None:
                raise InputError(f"{path} holds no frames")
            times = [(frame.pts, frame.duration) for frame in islice(chain([first], frames), MAX_FRAMES + 1)]
            if len(times) > MAX_FRAMES:  # Not every file states its length.
                raise InputError(too_long)
            if stream.frames and any(
                entry.pos + entry.size > path.stat().st_size for entry in stream.index_entries[-1:]
            ):
                raise InputError(f"{path} is cut short: it holds {len(times)} of its {stream.frames} frames")
            time_base, rate = stream.time_base or Fraction(1, 25), stream.guessed_rate or Fraction(25)
            aspect = stream.sample_aspect_ratio or Fraction(1)
        layout = _Layout.of(first)
        size = round(layout.width * aspect), layout.height
        period = max(1, round(1 / (rate * time_base)))
        stamps: list[int] = []
        for stamp, _ in times:  # Raw streams have no timestamps, and broken ones repeat them.
            stamps.append(
                (stamp or 0) if not stamps else stamps[-1] + period if stamp is None else max(stamp, stamps[-1] + 1)
            )
        if layout.sideways:
            size, aspect = (size[1], size[0]), 1 / aspect
        seekable = stamps == [stamp for stamp, _ in times]
        return cls(path, path, size, aspect, time_base, stamps, times[-1][1] or period, rate, layout, seekable)

    def __len__(self) -> int:
        return len(self.stamps)

    def times(self) -> Iterator[tuple[int, int]]:
        """Each frame's timestamp and duration."""
        return ((start, end - start) for start, end in pairwise([*self.stamps, self.stamps[-1] + self.last_duration]))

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

    def _decode_from(self, start: int) -> Iterator[av.VideoFrame]:
        if start and self._seekable:
            with open_video(self.path) as (container, stream):
                try:
                    container.seek(self.stamps[start], stream=stream)
                    frames = container.decode(stream)
                    first = next(frames, None)
                except av.FFmpegError:
                    first = None
                # Some containers land late, or on a frame that needs earlier ones.
                if first is not None and first.key_frame and first.pts is not None and first.pts <= self.stamps[start]:
                    yield from islice(chain([first], frames), start - bisect.bisect_left(self.stamps, first.pts), None)
                    return
        with open_video(self.path) as (container, stream):
            yield from islice(_decode(container, stream, self.path), start, None)

    def frames(self, start: int = 0) -> Iterator[Frame]:
        for index, stored in enumerate(_upright_planar(self._decode_from(start), self._layout), start):
            yield Frame(index, stored, self.size, Colour.of(stored))

    def frames_backwards(self, start: int) -> Iterator[Frame]:
        block = max(4, REVERSE_PIXELS // (self.size[0] * self.size[1]))
        for end in range(start + 1, 0, -block):
            first = max(0, end - block)
            yield from reversed(list(islice(self.frames(first), end - first)))

    def frame(self, index: int) -> Frame:
        return next(self.frames(index))
