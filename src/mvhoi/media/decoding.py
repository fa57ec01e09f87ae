"""Opening a video file, and decoding its picture from any frame."""

import bisect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from mvhoi.core.errors import InputError
from mvhoi.media.files import check_input
from mvhoi.media.layout import Layout
from mvhoi.media.limits import MAX_FRAME_PIXELS
from mvhoi.media.metadata import tag

OPTIONS = {
    "protocol_whitelist": "file",  # A playlist cannot send us to the network.
    "max_pixels": str(MAX_FRAME_PIXELS * 9 // 8),  # Probing cannot allocate a frame far past the limit.
    "pattern_type": "none",  # %d in a picture's name is no pattern.
}
# WebM keeps alpha in a second bitstream, which FFmpeg's own decoders skip.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """A file and its picture stream."""
    check_input(path)
    try:
        container = av.open(path.absolute(), options=OPTIONS)
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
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
        yield container, streams[0]


def _decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    decoder = own = stream.codec_context
    if own.name in ALPHA_DECODERS and tag(stream.metadata, "alpha_mode") == "1":
        other = av.CodecContext.create(ALPHA_DECODERS[own.name], "r")
        assert isinstance(other, av.VideoCodecContext)
        decoder = other
        decoder.colorspace, decoder.color_range = own.colorspace, own.color_range
        decoder.color_primaries, decoder.color_trc = own.color_primaries, own.color_trc
    if not decoder.is_open:
        decoder.thread_type = "AUTO"
    return decoder


def decode(stream: av.VideoStream, packets: Iterable[av.Packet], path: Path) -> Iterator[av.VideoFrame]:
    decoder = _decoder(stream)
    try:
        for packet in packets:
            yield from decoder.decode(packet)
    except av.FFmpegError as error:
        raise InputError(f"{path} is damaged or cut short: {error.strerror}") from error


@dataclass(frozen=True)
class VideoFile:
    path: Path
    layout: Layout
    seek_stamps: list[int] | None  # the file's own timestamps, if they tell its frames apart

    def frames(self, start: int) -> Iterator[av.VideoFrame]:
        context = min(start, int(self.layout.interlaced))  # The deinterlacer also reads the frame before.
        return islice(self.layout.apply(self._decoded(start - context)), context, None)

    def _decoded(self, start: int) -> Iterator[av.VideoFrame]:
        if start and (stamps := self.seek_stamps):
            with open_video(self.path) as (container, stream):
                try:
                    container.seek(stamps[start], stream=stream)
                    frames = decode(stream, container.demux(stream), self.path)
                    first = next(frames, None)
                except (av.FFmpegError, InputError):
                    first = None
                # Some containers land late, or on a frame that needs earlier ones.
                if first is not None and first.key_frame and first.pts is not None and first.pts <= stamps[start]:
                    yield from islice(chain([first], frames), start - bisect.bisect_left(stamps, first.pts), None)
                    return
        with open_video(self.path) as (container, stream):
            yield from islice(decode(stream, container.demux(stream), self.path), start, None)
