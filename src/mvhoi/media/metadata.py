"""What metadata travels from a clip to its outputs: what is named here, and nothing else.

Cameras record where they are and which device they are under ever new keys, so these are allow-lists. Data tracks,
attachments and cover pictures never travel.
"""

import re
import struct
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

import av
from av.container import InputContainer, OutputContainer

from mvhoi.media.marks import COMPOSITE, GENERATIVE, NOTICE

FILE_TAGS = frozenset(
    {"title", "description", "synopsis", "comment", "keywords", "genre", "grouping", "lyrics", "language"}
    | {"artist", "author", "album_artist", "composer", "performer", "publisher", "copyright"}
    | {"album", "track", "disc", "show", "season_number", "episode_id", "episode_sort", "network"}
    | {"date", "creation_time"}
)
TRACK_TAGS = frozenset({"language", "title"})
CHAPTER_TAGS = frozenset({"title"})
# Drones and dashcams also write their position into comments and subtitles.
TELEMETRY = re.compile(
    rb"\bGPS ?[(:] ?[-+NSEW]?\d|\b(latitude|longt?itude|lat|lon) ?[:=] ?[-+]?\d"  # named coordinates
    rb"|G[PN](RMC|GGA),|[-+]\d\d\.\d+[-+]\d{2,3}\.\d+"  # NMEA 0183, ISO 6709
    rb"|\b(serial([ _]?(number|no\.?))?|s/?n) ?[:=] ?[a-z]*\d",
    re.IGNORECASE,
)


def tag(tags: Mapping[str, str], name: str) -> str | None:
    """Matroska spells keys in capitals."""
    return next((value for key, value in tags.items() if key.lower() == name), None)


def allowed(tags: Mapping[str, str], names: Set[str]) -> dict[str, str]:
    """The tags that may travel, as valid UTF-8."""
    found = {key.lower(): value.encode(errors="surrogateescape") for key, value in tags.items() if key.lower() in names}
    return {key: value.decode(errors="replace") for key, value in found.items() if not TELEMETRY.search(value)}


@dataclass(frozen=True)
class HdrLevels:
    """HDR10's static metadata, in the notation of x264 and x265. Empty where the clip has none."""

    mastering_display: str = ""  # SMPTE ST 2086
    content_light: str = ""  # MaxCLL and MaxFALL

    def __bool__(self) -> bool:
        return bool(self.mastering_display or self.content_light)

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        display = light = ""
        if (side := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
            # FFmpeg's AVMasteringDisplayMetadata: ten rationals and two flags.
            *terms, has_primaries, has_luminance = struct.unpack_from("=22i", bytes(side))
            if has_primaries and has_luminance and all(terms[1::2]):
                *points, darkest, brightest = map(Fraction, terms[::2], terms[1::2])
                display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})".format(*(round(xy * 50_000) for xy in points))
                display += f"L({round(brightest * 10_000)},{round(darkest * 10_000)})"
        if (side := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
            light = "{},{}".format(*struct.unpack_from("=2I", bytes(side)))
        return cls(display, light)


@dataclass(frozen=True)
class Metadata:
    tags: dict[str, str] = field(default_factory=dict)
    timecode: str | None = None  # of the first frame
    levels: HdrLevels = field(default_factory=HdrLevels)
    profile: bytes = b""  # ICC, of pictures whose samples are kept as they are
    source_type: str = ""  # IPTC's, once it has been edited

    def marked(self, generative: bool) -> Self:
        """The user's own comment stays."""
        return replace(self, tags={"comment": NOTICE} | self.tags, source_type=GENERATIVE if generative else COMPOSITE)

    @classmethod
    def of(cls, container: InputContainer, stream: av.VideoStream, first: av.VideoFrame) -> Self:
        places = stream.metadata, container.metadata, *(data.metadata for data in container.streams.data)
        timecodes = (tag(tags, "timecode") or "" for tags in places)
        timecode = next((text for text in timecodes if re.fullmatch(r"\d+:\d+:\d+[:;.]\d+", text)), None)
        return cls(allowed(container.metadata, FILE_TAGS), timecode, HdrLevels.of(first))


def copy_chapters(source: InputContainer, output: OutputContainer, shift: Fraction) -> None:
    """Copy the chapters, `shift` seconds later."""
    chapters = source.chapters()
    for chapter in chapters:
        ticks = round(shift / chapter["time_base"])
        chapter["start"], chapter["end"] = max(chapter["start"] + ticks, 0), chapter["end"] + ticks
        chapter["metadata"] = allowed(chapter.get("metadata", {}), CHAPTER_TAGS)
    output.set_chapters([chapter for chapter in chapters if chapter["end"] >= chapter["start"]])
