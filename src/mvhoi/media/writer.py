"""Writing videos: an edited copy of a clip, or plain pictures."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from mvhoi.errors import InputError, MvhoiError
from mvhoi.media.clip import Clip, open_video
from mvhoi.media.colour import BT709, FULL, LIMITED, Colour
from mvhoi.types import Array

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
# With AVX-512, x264 otherwise writes another file each time from the same frames.
H264 = {"crf": "14", "preset": "veryfast", "x264-params": "cpu-independent=1"}
# FFmpeg can put PCM and Vorbis in an MP4, but few players read them there.
PLAYABLE_SOUND = {
    "mp4": ("aac", "mp3", "ac3", "eac3", "alac", "opus", "flac"),
    "mov": ("aac", "mp3", "ac3", "eac3", "alac", "pcm_"),
}


def container_for(path: Path) -> str:
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path} must end in .mp4, .mov or .mkv")
    return CONTAINERS[path.suffix.lower()]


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
        alpha: bool = False,
    ) -> None:
        self._output, self._time_base = output, time_base
        self._durations: dict[int, int] = {}
        lossless, name = output.format.name == "matroska", first.format.name
        matrix, full_range = first.colorspace, first.color_range == FULL or name.startswith("yuvj")
        if lossless and aspect != 1 and name in {form.name for form in av.Codec("libx264", "w").video_formats or ()}:
            # PyAV cannot tell Matroska the pixels' shape, but H.264 carries that itself.
            self.stream = output.add_stream("libx264", rate, {"qp": "0", "preset": "veryfast"})
        elif lossless:
            self.stream = output.add_stream("ffv1", rate, {"level": "3"})
            # FFV1 has 8-bit RGB only in packed form, and full range only as a tag.
            name = {"gbrp": "bgr0", "gbrap": "bgra"}.get(name, name.replace("yuvj", "yuv"))
        elif prores:
            self.stream = output.add_stream("prores_ks", rate, {"profile": "4444" if alpha else "hq", "vendor": "apl0"})
            name = "yuva444p10le" if alpha else "yuv422p10le"
        else:
            self.stream = output.add_stream("libx264", rate, H264)
            deep = first.format.components[0].bits > 8
            name = ("yuv444p" if first.width % 2 or first.height % 2 else "yuv420p") + "10le" * deep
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
        elif frame.format.name != "gray":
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


class _Companions:
    """Copies the sound and the subtitles, keeping pace with the picture so that the muxer buffers little."""

    def __init__(self, source: InputContainer, output: OutputContainer) -> None:
        self._output = output
        self._copied: dict[int, Stream] = {}
        self._converted: dict[int, av.AudioStream] = {}
        self.dropped: list[str] = []
        playable = PLAYABLE_SOUND.get(output.format.name, ("",))
        for stream in (*source.streams.audio, *source.streams.subtitles):
            name = stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"
            fits = name != "unknown" and stream.codec_context.name in output.supported_codecs | {"mp3float"}
            target: Stream
            if fits and (stream.type != "audio" or name.startswith(playable)):
                target = self._copied[stream.index] = output.add_stream_from_template(stream, opaque=True)
            elif isinstance(stream, av.AudioStream) and stream.codec_context:
                target = self._converted[stream.index] = self._add_aac(stream)
            else:
                self.dropped.append(f"{stream.type} track {stream.index} ({name})")
                continue
            target.metadata.update(
                {key: stream.metadata[key] for key in ("language", "title") if key in stream.metadata}
            )
            target.disposition = stream.disposition
        kept = [source.streams[index] for index in (*self._copied, *self._converted)]
        self._packets = source.demux(kept) if kept else iter(())
        self._reached = float("-inf")

    def _add_aac(self, stream: av.AudioStream) -> av.AudioStream:
        rates = av.Codec("aac", "w").audio_rates or ()
        # Many PCM files give a channel count and no layout, which AAC needs.
        layout = stream.layout.name if "channels" not in stream.layout.name else f"{stream.channels}c"
        target = self._output.add_stream("aac", stream.rate if stream.rate in rates else 48000, layout=layout)
        target.bit_rate = 128_000 * stream.channels
        return target

    def copy_until(self, seconds: float) -> None:
        while self._reached <= seconds and (packet := next(self._packets, None)) is not None:
            index = packet.stream.index
            if packet.dts is not None and packet.stream.type == "audio":
                self._reached = float(packet.dts * packet.time_base)
            if index in self._converted:
                for sound in packet.decode():
                    self._output.mux(self._converted[index].encode(sound))  # type: ignore[arg-type]
            elif packet.size:
                packet.stream = self._copied[index]
                self._output.mux(packet)

    def finish(self) -> None:
        self.copy_until(float("inf"))
        for stream in self._converted.values():
            self._output.mux(stream.encode(None))


@contextmanager
def create(path: Path, container: str) -> Iterator[OutputContainer]:
    # By default, sound that starts before zero, as AAC does, would shift every timestamp.
    options = {"avoid_negative_ts": "disabled"}
    if container != "matroska":
        options |= {"movflags": "+faststart", "movie_timescale": "720000"}
    try:
        with av.open(f"file:{path.absolute()}", "w", format=container, container_options=options) as output:
            yield output
    except av.FFmpegError as error:
        raise MvhoiError(f"could not write a video in {path.parent}: {error.strerror}") from error


def write_edited(
    clip: Clip, frames: Iterable[av.VideoFrame], path: Path, container: str, prores: bool = False
) -> list[str]:
    """Write one frame for each of the clip's, with its timing, tags and sound. Return the tracks that did not fit."""
    with open_video(clip.path) as (source, _), create(path, container) as output:
        output.metadata.update({key: value for key, value in source.metadata.items() if "brand" not in key.lower()})
        output.set_chapters(source.chapters())
        picture = None
        for frame, (stamp, duration) in zip(frames, clip.times(), strict=True):
            if picture is None:
                picture = PictureStream(output, frame, clip.rate, clip.time_base, clip.pixel_aspect, prores)
                companions = _Companions(source, output)
            picture.write(frame, stamp, duration)
            companions.copy_until(float(stamp * clip.time_base))
        assert picture is not None
        picture.encode(None)
        companions.finish()
    return companions.dropped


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
