"""OpenEXR pictures. FFmpeg codes the pixels, but neither reports the header nor notices a broken block."""

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.files import check_input
from mvhoi.media.frame import planes_of, rgb_planes, stored_frame
from mvhoi.media.limits import check_frame_size
from mvhoi.media.marks import TOOL
from mvhoi.media.metadata import allowed

Attributes = dict[str, tuple[str, bytes]]  # by name: the type, and the value as it is stored

MAGIC = b"v/1\x01"
TILED, DEEP, MULTIPART = 0x200, 0x800, 0x1000  # Flags of the version field.
HALF = 1  # A channel's type. The others take four bytes.
DEFLATED, DEFLATED_ROWS = (2, 3, 5), 16  # ZIPS, ZIP and PXR24, and the most rows in a block of theirs.
DWAB = 9  # The last compression that FFmpeg reads.
TAGS = {"owner": "copyright", "comments": "comment"}
# As in `metadata`, an allow-list: the others hold places, serial numbers and paths.
TRAVELLING = frozenset(
    {"timeCode", "keyCode", "framesPerSecond", "captureRate", "capDate", "utcOffset", "reelName", "imageCounter"}
    | {"expTime", "shutterAngle", "aperture", "tStop", "focus", "isoSpeed", "nominalFocalLength"}
    | {"chromaticities", "whiteLuminance", "adoptedNeutral", "colorInteropID"}
)


def _text(data: bytes, at: int) -> tuple[str, int]:
    end = data.index(0, at)
    return data[at:end].decode(errors="replace"), end + 1


@dataclass(frozen=True)
class Header:
    flags: int
    attributes: Attributes
    end: int  # where the table of the blocks' offsets starts

    @classmethod
    def of(cls, data: bytes) -> Self:
        attributes, at = Attributes(), 8
        while data[at]:
            name, at = _text(data, at)
            kind, at = _text(data, at)
            (size,) = struct.unpack_from("<I", data, at)
            attributes[name], at = (kind, data[at + 4 : at + 4 + size]), at + 4 + size
        return cls(int.from_bytes(data[4:8], "little"), attributes, at + 1)

    def _numbers(self, name: str, form: str) -> tuple:
        value = self.attributes.get(name, ("", b""))[1]
        return struct.unpack(form, value) if len(value) == struct.calcsize(form) else ()

    def size(self, window: str) -> tuple[int, int]:
        left, top, right, bottom = self._numbers(window, "<4i")
        return right - left + 1, bottom - top + 1

    @property
    def channels(self) -> dict[str, int]:
        """The bytes of each one's samples."""
        data, at, found = self.attributes["channels"][1], 0, {}
        while data[at]:
            name, at = _text(data, at)
            found[name], at = 2 if data[at] == HALF else 4, at + 16
        return found

    @property
    def compression(self) -> int:
        return self.attributes["compression"][1][0]

    @property
    def rate(self) -> Fraction | None:
        terms = self._numbers("framesPerSecond", "<iI")
        return Fraction(*terms) if terms and min(terms) > 0 else None

    @property
    def pixel_aspect(self) -> Fraction:
        (aspect,) = self._numbers("pixelAspectRatio", "<f") or (1,)
        return Fraction(aspect if 0.1 <= aspect <= 10 else 1).limit_denominator(1000)

    @property
    def chromaticities(self) -> tuple[float, ...]:
        return self._numbers("chromaticities", "<8f")

    @property
    def tags(self) -> dict[str, str]:
        texts = {tag: self.attributes[name][1] for name, tag in TAGS.items() if name in self.attributes}
        return allowed({tag: text.decode(errors="replace") for tag, text in texts.items()}, set(texts))

    @property
    def unread(self) -> list[str]:
        """What the picture holds beside its colour and alpha."""
        shown, stored = (np.array(self._numbers(window, "<4i")) for window in ("displayWindow", "dataWindow"))
        overscan = bool(((stored - shown) * (-1, -1, 1, 1) > 0).any())
        others = sorted(self.channels.keys() - set("RGBA" if "R" in self.channels else "YA"))
        return ["overscan"] * overscan + [f"channel {name}" for name in others]


def _unreadable(path: Path) -> InputError:
    return InputError(f"{path} is a kind of EXR that cannot be read; save it as one flat RGB part, with ZIP or PIZ")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[bytes, Header]]:
    check_input(path)
    if not (data := path.read_bytes()).startswith(MAGIC):
        raise InputError(f"{path} is not an EXR picture")
    try:
        header = Header.of(data)
        if header.flags & (DEEP | MULTIPART) or header.compression > DWAB:
            raise _unreadable(path)
        for window in ("displayWindow", "dataWindow"):
            check_frame_size(path, header.size(window))
        yield data, header
    except InputError:
        raise
    except av.error.PatchWelcomeError as error:
        raise _unreadable(path) from error
    except (LookupError, ValueError, struct.error, av.FFmpegError) as error:
        raise InputError(f"{path} is damaged or cut short") from error


def _offsets(data: bytes, header: Header) -> list[int]:
    """Of the blocks. Their table ends where the first one starts."""
    offsets, first = list[int](), len(data)
    while (at := header.end + 8 * len(offsets)) < first or not offsets:
        offsets += struct.unpack_from("<Q", data, at)
        if not at + 8 <= offsets[-1] < len(data):
            raise ValueError("a block is missing")
        first = min(first, offsets[-1])
    return offsets


def _inflates(block: bytes, most: int) -> bool:
    stream = zlib.decompressobj()
    with suppress(zlib.error):
        stream.decompress(block, most + 1)
    return stream.eof


def checked_header(path: Path) -> Header:
    """Refuse a picture that lacks a block, or in which one fails its checksum, if its compression has any."""
    with _opened(path) as (data, header):
        tiled, row = header.flags & TILED, header.size("dataWindow")[0] * sum(header.channels.values())
        deflated = not tiled and header.compression in DEFLATED
        for offset in _offsets(data, header):
            start = offset + (20 if tiled else 8)
            (size,) = struct.unpack_from("<I", data, start - 4)
            block = data[start : start + size]
            # Rows that would not shrink are stored as they are.
            if not 0 < size == len(block) or (deflated and size % row and not _inflates(block, DEFLATED_ROWS * row)):
                raise ValueError("a block is broken")
        return header


def read(path: Path) -> Array:
    """RGB or RGBA in the display window, as float16 or float32."""
    with _opened(path) as (data, _):
        decoder = av.CodecContext.create("exr", "r")
        decoder.thread_count = 1
        (frame,) = decoder.decode(av.Packet(data))
    if not frame.format.name.startswith(("gbrpf", "gbrapf", "grayf")):
        raise _unreadable(path)
    return np.dstack(rgb_planes(frame) if frame.format.is_rgb else planes_of(frame) * 3)


def travelling(path: Path) -> Attributes:
    with _opened(path) as (_, header):
        return {name: value for name, value in header.attributes.items() if name in TRAVELLING}


def encoded(
    pixels: Array, tags: dict[str, str], aspect: Fraction, rate: Fraction | None, others: Attributes
) -> Callable[[bytes], bytes]:
    """A function from an XMP packet to a ZIP-compressed file of these float16 or float32 pixels."""
    frame, encoder = stored_frame(pixels.astype(np.float32)), av.CodecContext.create("exr", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
    encoder.options = {"compression": "zip16", "format": "half" if pixels.dtype == np.float16 else "float"}
    encoder.thread_count = 1
    data = bytes(encoder.encode(frame)[0])
    header = Header.of(data)
    offsets = np.array(_offsets(data, header), "<i8")
    attributes = {name: value for name, value in header.attributes.items() if name not in ("gamma", "writer")}
    attributes |= {name: ("string", tags[tag].encode()) for name, tag in TAGS.items() if tag in tags}
    attributes |= {"software": ("string", TOOL.encode()), "pixelAspectRatio": ("float", struct.pack("<f", aspect))}
    if rate:
        attributes["framesPerSecond"] = "rational", struct.pack("<iI", rate.numerator, rate.denominator)

    def with_xmp(packet: bytes) -> bytes:
        entries = (attributes | others | {"xmp": ("string", packet)}).items()
        stored = (
            f"{name}\0{kind}\0".encode() + struct.pack("<I", len(value)) + value for name, (kind, value) in entries
        )
        head = b"".join([data[:8], *stored, b"\0"])
        return head + (offsets + len(head) - header.end).tobytes() + data[header.end + offsets.nbytes :]

    return with_xmp
