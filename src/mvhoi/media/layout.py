"""From a decoder's frames to what a player shows: progressive, cropped, upright, and in one planar format."""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

import av
import av.filter
import numpy as np

Filter = tuple[str, str | None]  # an FFmpeg filter's name and arguments

PLANAR = re.compile(r"(yuvj?4(20|22|44)p|yuva4(20|22|44)p|gbra?p)((10|12|16)le)?")
DEINTERLACE: Filter = ("bwdif", "mode=send_frame:deint=interlaced")
# The filters that carry out a display matrix, by the signs of its four turning entries.
UPRIGHT: dict[tuple[int, ...], list[Filter]] = {
    (-1, 0, 0, -1): [("hflip", None), ("vflip", None)],
    (-1, 0, 0, 1): [("hflip", None)],
    (1, 0, 0, -1): [("vflip", None)],
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
}


def has_alpha(form: av.VideoFormat) -> bool:
    return any(part.is_alpha for part in form.components)


def _planar_format(form: av.VideoFormat) -> str:
    if PLANAR.fullmatch(form.name):
        return form.name
    alpha = "a" * (has_alpha(form) or form.has_palette)
    name = f"gbr{alpha}p" if form.is_rgb or form.has_palette else f"yuv{alpha}444p"
    return name + "16le" * (max(part.bits for part in form.components) > 8)


def _turning_filters(frame: av.VideoFrame) -> list[Filter]:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    return UPRIGHT.get(tuple(np.rint(entries / max(np.abs(entries).max(), 1)).astype(int).tolist()), [])


@dataclass(frozen=True)
class Layout:
    """The form that every frame is brought to: the first frame's."""

    coded: tuple[int, int]  # width and height as decoded
    cropped: tuple[int, int]  # of the clean aperture, before it is turned
    format: str
    filters: list[Filter]

    @classmethod
    def of(cls, frame: av.VideoFrame, stream: av.VideoStream, interlaced: bool) -> Self:
        coded = cropped = frame.width, frame.height
        filters, turning, name = [DEINTERLACE] * interlaced, _turning_filters(frame), _planar_format(frame.format)
        # Decoders apply the bitstream's crop, but not the container's.
        top, bottom, left, right = struct.unpack(
            "<4I", stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
        )
        if any((top, bottom, left, right)) and left + right < frame.width and top + bottom < frame.height:
            cropped = frame.width - left - right, frame.height - top - bottom
            filters.append(("crop", f"{cropped[0]}:{cropped[1]}:{left}:{top}:exact=1"))
        if any(step == "transpose" for step, _ in turning):
            name = name.replace("422", "444")  # Chroma that is halved in one direction only cannot lie on its side.
        return cls(coded, cropped, name, filters + turning)

    @property
    def sideways(self) -> bool:
        return any(name == "transpose" for name, _ in self.filters)

    @property
    def interlaced(self) -> bool:
        return DEINTERLACE in self.filters

    def apply(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        planar = (frame.reformat(*self.coded, self.format) for frame in frames)
        return self._filtered(planar) if self.filters else planar

    def _filtered(self, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        if (first := next(frames, None)) is None:
            return
        graph = av.filter.Graph()
        source = graph.add(
            "buffer",
            f"video_size={first.width}x{first.height}:pix_fmt={self.format}:time_base={first.time_base or 1}"
            f":colorspace={first.colorspace}:range={first.color_range}",
        )
        graph.link_nodes(source, *(graph.add(*step) for step in self.filters), graph.add("buffersink")).configure()
        for frame in chain([first], frames, [None]):
            graph.vpush(frame)
            try:
                while True:
                    yield graph.vpull()
            except (av.BlockingIOError, av.EOFError):  # The deinterlacer runs one frame behind.
                continue
