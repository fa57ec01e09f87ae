"""PNG and TIFF frames of 8 or 16 bits, with their tags. Pillow holds no more than 8 bits of colour."""

import io
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.decoding import open_video
from mvhoi.media.marks import TOOL
from mvhoi.media.metadata import Metadata, allowed

# Where each format keeps the tags that travel.
PNG_TAGS = {name: name.title() for name in ("title", "description", "copyright", "comment")} | {"artist": "Author"}
TIFF_TAGS = {"title": Tag.DocumentName, "description": Tag.ImageDescription}
TIFF_TAGS |= {"artist": Tag.Artist, "copyright": Tag.Copyright}
XMP_TAGS = {"title": "title", "description": "description", "artist": "creator", "copyright": "rights"}
PNG_DEPTH_AT, PNG_HEADER_END = 24, 33  # Bytes.
DEFLATE, HORIZONTAL_DIFFERENCES, STRAIGHT_ALPHA, PLANAR = 8, 2, 2, 2  # Values of TIFF's tags.


def _swapped(pixels: Array) -> Array:
    """Between red first and OpenCV's blue first."""
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def is_deep(image: Image.Image, path: Path) -> bool:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.mode != "CMYK" and 16 in image.tag_v2.get(Tag.BitsPerSample, ())
    with path.open("rb") as file:
        return image.format == "PNG" and file.read(PNG_HEADER_END)[PNG_DEPTH_AT] == 16


def check_whole(image: Image.Image, path: Path) -> None:
    """Decode a picture with Pillow, which prints less than OpenCV does of damage, and nothing of a cut found here."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        strips = zip(image.tag_v2.get(Tag.StripOffsets, ()), image.tag_v2.get(Tag.StripByteCounts, ()), strict=False)
        if max(map(sum, strips), default=0) > path.stat().st_size:
            raise InputError(f"{path} is damaged or cut short")
    image.load()


def read_deep(image: Image.Image, path: Path) -> Array:
    """uint16 RGB or RGBA."""
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2.get(Tag.PlanarConfiguration) == PLANAR:
        with open_video(path) as (container, stream):  # OpenCV scrambles these, and FFmpeg cannot read tiles.
            return next(container.decode(stream)).to_ndarray(format="rgba64le")
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16:
        raise ValueError("its samples are of an unknown kind")
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else _swapped(pixels)


def tags_of(image: Image.Image) -> dict[str, str]:
    """Of a loaded picture of any format."""
    tags, exif = dict[str, str](), image.getexif()
    with suppress(ElementTree.ParseError, TypeError):
        root = ElementTree.fromstring(image.info.get("xmp", b"").rstrip(b"\0"))
        for name, key in XMP_TAGS.items():
            tags[name] = root.findtext(f".//{{http://purl.org/dc/elements/1.1/}}{key}//{{*}}li", "")
    for name, number in TIFF_TAGS.items():
        if isinstance(text := exif.get(number), str) and text.strip():
            with suppress(UnicodeError):  # Pillow reads as Latin-1 what is mostly UTF-8.
                text = text.encode("latin-1").decode()
            tags[name] = text
    tags |= {name: str(image.info[key]) for name, key in PNG_TAGS.items() if key in image.info}
    return allowed({name: text for name, text in tags.items() if text}, PNG_TAGS.keys())


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _text_chunk(key: str, text: bytes) -> bytes:
    return _chunk(b"iTXt", key.encode() + bytes(5) + text)


def png(pixels: Array, metadata: Metadata, aspect: Fraction) -> Callable[[bytes], bytes]:
    """A function from an XMP packet to the file."""
    data = cv2.imencode(".png", _swapped(pixels))[1].tobytes()
    texts = {key: metadata.tags[name] for name, key in PNG_TAGS.items() if name in metadata.tags} | {"Software": TOOL}
    head = data[:PNG_HEADER_END] + b"".join(_text_chunk(key, text.encode()) for key, text in texts.items())
    if metadata.profile and pixels.ndim == 3:
        head += _chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.profile))
    if aspect != 1:
        head += _chunk(b"pHYs", struct.pack(">IIB", aspect.denominator, aspect.numerator, 0))
    return lambda packet: head + _text_chunk("XML:com.adobe.xmp", packet) + data[PNG_HEADER_END:]


def tiff(pixels: Array, metadata: Metadata, aspect: Fraction) -> Callable[[bytes], bytes]:
    """A function from an XMP packet to the file."""
    height, width, channels = np.atleast_3d(pixels).shape
    strip = zlib.compress(np.diff(pixels, axis=1, prepend=pixels.dtype.type(0)).tobytes(), 1)
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update(
        {
            Tag.ImageWidth: width,
            Tag.ImageLength: height,
            Tag.BitsPerSample: (8 * pixels.itemsize,) * channels,
            Tag.SamplesPerPixel: channels,
            Tag.PhotometricInterpretation: 1 if channels == 1 else 2,
            Tag.Compression: DEFLATE,
            Tag.Predictor: HORIZONTAL_DIFFERENCES,
            Tag.StripOffsets: 0,  # Pillow counts them from the directory's end.
            Tag.StripByteCounts: len(strip),
            Tag.RowsPerStrip: height,
            Tag.XResolution: 72,
            Tag.YResolution: 72 * aspect,
            Tag.Software: TOOL,
        }
    )
    directory.update({key: metadata.tags[name].encode() for name, key in TIFF_TAGS.items() if name in metadata.tags})
    if channels == 4:
        directory[Tag.ExtraSamples] = STRAIGHT_ALPHA
    if metadata.profile and channels > 1:
        directory[Tag.InterColorProfile] = metadata.profile

    def with_xmp(packet: bytes) -> bytes:
        directory[Tag.XMLPacket] = packet
        directory.save(file := io.BytesIO())
        return file.getvalue() + strip

    return with_xmp
