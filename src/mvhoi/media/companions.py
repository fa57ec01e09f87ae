"""Carrying a clip's sound and subtitles over to its edited copy: what a player plays, on the picture's clock."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from mvhoi.media.clock import Clock, Follower
from mvhoi.media.decoding import open_video
from mvhoi.media.metadata import TELEMETRY, TRACK_TAGS, allowed

# FFmpeg can put PCM and Vorbis in an MP4, but few players read them there.
PLAYABLE_SOUND = {
    "mp4": ("aac", "mp3", "ac3", "eac3", "alac", "opus", "flac"),
    "mov": ("aac", "mp3", "ac3", "eac3", "alac", "pcm_"),
}
PREROLL_SECONDS = 0.05  # Kept before zero, unheard, for the decoder to settle. Apple's AAC primes with 48 ms.
ROUNDING_SECONDS = 0.001  # Matroska's tick.


class _Retimer:
    """Moves one track's packets to the picture's clock, and tells those that a player leaves out."""

    def __init__(self, clock: Clock) -> None:
        self._follower, self._latest = Follower(clock), float("-inf")

    def keeps(self, packet: av.Packet) -> bool:
        assert packet.stream is not None
        subtitle = packet.stream.type == "subtitle"
        if subtitle and TELEMETRY.search(bytes(packet)):
            return False
        stamp, duration = packet.dts if packet.pts is None else packet.pts, packet.duration or 0
        if stamp is None:
            return True
        shift = self._follower.shift(stamp * packet.time_base, duration * packet.time_base)
        if shift is None:
            return False
        stamp += round(shift / packet.time_base)
        if subtitle and stamp < 0:
            stamp, packet.duration = 0, duration + stamp
            shown = packet.duration > 0
        elif stamp < 0:  # Each packet of a transform codec overlaps the one before.
            shown = stamp + 2 * duration > 0 or stamp * packet.time_base >= -PREROLL_SECONDS
        else:
            shown = not packet.is_discard  # An edit list cuts it out.
        if not shown or stamp < self._latest + (duration > 0 and not subtitle):  # Muxers refuse sound that repeats.
            return False
        packet.pts = packet.dts = self._latest = stamp
        return True


def _played(source: InputContainer, streams: Iterable[Stream], clock: Clock) -> Iterator[av.Packet]:
    retimers = {stream.index: _Retimer(clock) for stream in streams}
    for packet in source.demux([source.streams[index] for index in retimers]) if retimers else ():
        if packet.size and retimers[packet.stream_index].keeps(packet):
            yield packet


def _padding(path: Path, stream: av.AudioStream, clock: Clock) -> int:
    """The samples that are copied but not played. Matroska has no edit list, and needs this in its header."""
    with open_video(path) as (source, _):
        first = next(_played(source, [stream], clock), None)
        early = -float((first.pts or 0) * first.time_base) if first else 0
    stated, rate = stream.codec_context.initial_padding, stream.codec_context.rate
    untouched = early <= 0 or abs(stated - early * rate) <= ROUNDING_SECONDS * rate
    return stated if untouched and stated <= PREROLL_SECONDS * rate else max(round(early * rate), 0)


def _codec_name(stream: Stream) -> str:
    return stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"


def _described(stream: Stream) -> str:
    return f"{stream.type} track {stream.index} ({_codec_name(stream)})"


def companions_of(path: Path) -> list[str]:
    with open_video(path) as (source, _):
        return [*map(_described, (*source.streams.audio, *source.streams.subtitles))]


class Companions:
    """Copies the tracks, keeping pace with the picture so that the muxer buffers little."""

    def __init__(self, path: Path, source: InputContainer, output: OutputContainer, clock: Clock) -> None:
        self._output = output
        self._copied: dict[int, Stream] = {}
        self._converted: dict[int, av.AudioStream] = {}
        self.dropped: list[str] = []
        playable = PLAYABLE_SOUND.get(output.format.name, ("",))
        for stream in (*source.streams.audio, *source.streams.subtitles):
            codec = stream.codec_context
            fits = codec and codec.name in output.supported_codecs | {"mp3float"}
            target: Stream
            if fits and (stream.type != "audio" or _codec_name(stream).startswith(playable)):
                target = self._copied[stream.index] = output.add_stream_from_template(stream, opaque=True)
                if isinstance(stream, av.AudioStream) and target.codec_context:
                    target.codec_context.initial_padding = _padding(path, stream, clock)
            elif isinstance(stream, av.AudioStream) and stream.codec_context:
                target = self._converted[stream.index] = self._add_aac(stream.codec_context)
            else:
                self.dropped.append(_described(stream))
                continue
            target.metadata.update(allowed(stream.metadata, TRACK_TAGS))
            target.disposition = stream.disposition
        self._sources = {index: source.streams[index] for index in (*self._copied, *self._converted)}
        self._packets = _played(source, self._sources.values(), clock)
        self._reached = Fraction(-1)

    def _add_aac(self, sound: av.AudioCodecContext) -> av.AudioStream:
        rates = av.Codec("aac", "w").audio_rates or ()
        # Many PCM files give a channel count and no layout, which AAC needs.
        layout = sound.layout.name if "channels" not in sound.layout.name else f"{sound.channels}c"
        target = self._output.add_stream("aac", sound.rate if sound.rate in rates else 48000, layout=layout)
        target.codec_context.bit_rate = 128_000 * sound.channels
        return target

    def _convert(self, index: int, packet: av.Packet | None) -> None:
        try:
            sounds = self._sources[index].decode(packet)
        except av.InvalidDataError:  # A recording may start or end in the middle of a packet, which players skip.
            return
        for sound in sounds:
            if sound.time is None or sound.time + sound.samples / sound.rate > 0:
                self._output.mux(self._converted[index].encode(sound))

    def copy_until(self, seconds: float) -> None:
        while self._reached <= seconds and (packet := next(self._packets, None)) is not None:
            index = packet.stream_index
            if packet.dts is not None and self._sources[index].type == "audio":
                self._reached = packet.dts * packet.time_base
            if index in self._converted:
                self._convert(index, packet)
            else:
                packet.stream = self._copied[index]
                self._output.mux(packet)

    def finish(self) -> None:
        self.copy_until(float("inf"))
        for index, stream in self._converted.items():
            self._convert(index, None)
            self._output.mux(stream.encode(None))
