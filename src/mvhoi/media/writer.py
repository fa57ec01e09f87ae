"""Writing videos: an edited copy of a clip, or plain pictures."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from mvhoi.core.errors import InputError, MvhoiError
from mvhoi.core.types import Array
from mvhoi.media.clip import Clip
from mvhoi.media.colour import BT709, FULL, LIMITED, Colour
from mvhoi.media.companions import Companions
from mvhoi.media.decoding import open_video
from mvhoi.media.files import folder_of
from mvhoi.media.layout import has_alpha
from mvhoi.media.marks import MP4_XMP, xmp
from mvhoi.media.metadata import HdrLevels, Metadata, copy_chapters

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
LOSSY = {"crf": "14", "preset": "veryfast"}
LOSSLESS = {"qp": "0", "preset": "veryfast"}
HEVC_LEAST_SIDE = 32  # Pixels. x265 refuses a picture that is smaller than its coding blocks.


def container_for(path: Path) -> str:
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path} must end in .mp4, .mov or .mkv")
    return CONTAINERS[path.suffix.lower()]


def _params(settings: dict[str, str]) -> str:
    return ":".join(f"{key}={value}" for key, value in settings.items() if value)


def _encoder(
    first: av.VideoFrame, lossless: bool, prores: bool, aspect: Fraction, levels: HdrLevels
) -> tuple[str, str, dict[str, str]]:
    """An encoder's name, pixel format and options."""
    name, display, light = first.format.name, levels.mastering_display, levels.content_light
    # With AVX-512, x264 otherwise writes another file each time from the same frames.
    x264 = {"x264-params": _params({"cpu-independent": "1", "mastering-display": display, "cll": light})}
    odd, deep = first.width % 2 or first.height % 2, first.format.components[0].bits > 8
    if lossless:
        # PyAV cannot tell Matroska the pixels' shape or HDR's levels, but H.264 carries both itself.
        formats = {form.name for form in av.Codec("libx264", "w").video_formats or ()}
        if (aspect != 1 or levels) and name in formats and (not odd or "444" in name):
            return "libx264", name, LOSSLESS | x264
        # FFV1 has 8-bit RGB only in packed form, and full range only as a tag.
        return "ffv1", {"gbrp": "bgr0", "gbrap": "bgra"}.get(name, name.replace("yuvj", "yuv")), {"level": "3"}
    if prores:
        name, profile = ("yuva444p10le", "4444") if has_alpha(first.format) else ("yuv422p10le", "hq")
        return "prores_ks", name, {"profile": profile, "vendor": "apl0"}
    name = ("yuv444p" if odd else "yuv420p") + "10le" * deep
    # Hardware and Windows decode ten bits in HEVC Main 10, and not in H.264 High 10.
    if deep and not odd and min(first.width, first.height) >= HEVC_LEAST_SIDE:
        x265 = _params({"log-level": "none", "master-display": display, "max-cll": light})
        return "libx265", name, LOSSY | {"x265-params": x265, "dolbyvision": "0"}
    return "libx264", name, LOSSY | x264


class PictureStream:
    """Encodes frames, taking its size and its colour tags from the first."""

    def __init__(
        self,
        output: OutputContainer,
        first: av.VideoFrame,
        rate: Fraction,
        time_base: Fraction,
        aspect: Fraction = Fraction(1),
        prores: bool = False,
        metadata: Metadata | None = None,
    ) -> None:
        self._output, self._time_base = output, time_base
        self._durations: dict[int, int] = {}
        lossless, metadata = output.format.name == "matroska", metadata or Metadata()
        matrix, full_range = first.colorspace, first.color_range == FULL or first.format.name.startswith("yuvj")
        encoder, name, options = _encoder(first, lossless, prores, aspect, metadata.levels)
        stream = output.add_stream(encoder, rate, options)
        assert isinstance(stream, av.VideoStream)
        self.stream = stream
        if metadata.timecode:
            stream.metadata["timecode"] = metadata.timecode
        if encoder == "libx265":
            stream.codec_context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default, hev1.
        # Editors read all ProRes as limited range.
        self._limiting = not lossless and (first.format.is_rgb or (prores and full_range))
        matrix = BT709 if first.format.is_rgb and not lossless else matrix
        self._format = name
        codec = self.stream.codec_context
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, name
        codec.time_base = self.stream.time_base = time_base
        codec.colorspace, codec.color_primaries, codec.color_trc = matrix, first.color_primaries, first.color_trc
        codec.color_range = LIMITED if self._limiting else FULL if full_range else first.color_range
        codec.sample_aspect_ratio, codec.thread_type = aspect, "AUTO"

    def write(self, frame: av.VideoFrame, stamp: int, duration: int) -> None:
        codec = self.stream.codec_context
        if frame.format.is_rgb and self._format.startswith("yuv"):
            frame = frame.reformat(
                format=self._format, dst_colorspace="ITU709", src_color_range=FULL, dst_color_range=LIMITED
            )
        elif not frame.format.name.startswith("gray"):
            level = FULL if Colour.of(frame).full_range else codec.color_range
            frame = frame.reformat(
                format=self._format, src_color_range=level, dst_color_range=LIMITED if self._limiting else level
            )
        frame.pts, frame.time_base, frame.pict_type = stamp, self._time_base, av.video.frame.PictureType.NONE
        self._durations[stamp] = duration
        self.encode(frame)

    def encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts or 0)
            self._output.mux(packet)


@contextmanager
def create(path: Path, container: str, metadata: Metadata | None = None) -> Iterator[OutputContainer]:
    metadata = metadata or Metadata()
    tags, mark = metadata.tags, metadata.source_type
    if mark:  # Matroska has no place for XMP, and FFmpeg writes none in an MP4.
        tags = tags | {"matroska": {"digital_source_type": mark}, "mov": {"xmp": xmp(mark)}}.get(container, {})
    # By default, sound that starts before zero, as AAC does, would shift every timestamp.
    options = {"avoid_negative_ts": "disabled"}
    if container != "matroska":
        options |= {"movflags": "+faststart", "movie_timescale": "720000"}
    try:
        with av.open(f"file:{path.absolute()}", "w", format=container, container_options=options) as output:
            output.metadata.update(tags)
            yield output
        if mark and container == "mp4":
            box = b"uuid" + MP4_XMP + xmp(mark).encode()
            with path.open("ab") as file:
                file.write((4 + len(box)).to_bytes(4) + box)
    except av.FFmpegError as error:
        raise MvhoiError(f"could not write a video in {folder_of(path)}: {error.strerror}") from error


def write_edited(
    clip: Clip, frames: Iterable[av.VideoFrame], path: Path, container: str, prores: bool = False
) -> list[str]:
    """Write one frame for each of the clip's, with its timing, tags and sound. Return the tracks that did not fit."""
    with ExitStack() as stack:
        source = None if clip.stills else stack.enter_context(open_video(clip.path))[0]
        output, picture, companions = stack.enter_context(create(path, container, clip.metadata)), None, None
        for frame, (stamp, duration) in zip(frames, clip.times(), strict=True):
            if picture is None:
                picture = PictureStream(
                    output, frame, clip.rate, clip.time_base, clip.pixel_aspect, prores, clip.metadata
                )
                if source:
                    copy_chapters(source, output, clip.clock.segments[0].shift)
                    companions = Companions(clip.path, source, output, clip.clock)
            picture.write(frame, stamp, duration)
            if companions:
                companions.copy_until(float(stamp * clip.time_base))
        assert picture is not None
        picture.encode(None)
        if companions:
            companions.finish()
    return companions.dropped if companions else []


@contextmanager
def aligned_writer(
    clip: Clip, path: Path, container: str, aspect: Fraction = Fraction(1)
) -> Iterator[Callable[[av.VideoFrame], None]]:
    """Yield a function that appends a frame to a silent video with the clip's timing: ProRes, or lossless Matroska."""
    stream, times, metadata = None, clip.times(), replace(clip.metadata, levels=HdrLevels())
    with create(path, container, metadata) as output:

        def write(frame: av.VideoFrame) -> None:
            nonlocal stream
            stream = stream or PictureStream(
                output, frame, clip.rate, clip.time_base, aspect, container == "mov", metadata
            )
            stream.write(frame, *next(times))

        yield write
        if stream:
            stream.encode(None)


@contextmanager
def picture_writer(path: Path, container: str, rate: Fraction = Fraction(25)) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends a uint8 picture, grey or RGB, to a new silent video."""
    stream, count = None, 0
    with create(path, container) as output:

        def write(picture: Array) -> None:
            nonlocal stream, count
            frame = av.VideoFrame.from_ndarray(picture, "gray" if picture.ndim == 2 else "gbrp")
            frame.color_range = FULL
            stream = stream or PictureStream(output, frame, rate, 1 / rate)
            stream.write(frame, count, 1)
            count += 1

        yield write
        if stream:
            stream.encode(None)
