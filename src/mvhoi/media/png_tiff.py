"""PNG and TIFF frames of 8 or 16 bits, with their tags. Pillow holds no more than 8 bits of colour."""

import io
import struct
import zlib
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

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
PLANAR = 2  # A TIFF that is stored channel by channel.


def _swapped(pixels: Array) -> Array:
    """Between red first and OpenCV's blue first."""
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def is_deep(image: Image.Image, path: Path) -> bool:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.mode != "CMYK" and 16 in image.tag_v2.get(Tag.BitsPerSample, ())
    if image.format != "PNG":
        return False
    with path.open("rb") as file:
        return file.read(PNG_HEADER_END)[PNG_DEPTH_AT] == 16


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


def xmp_chunk(xmp: bytes) -> bytes:
    return _text_chunk("XML:com.adobe.xmp", xmp)


def png(pixels: Array, metadata: Metadata, aspect: Fraction, xmp: bytes) -> bytes:
    """OpenCV writes 16 bits but no text, so the tags are put in after its header."""
    data = cv2.imencode(".png", _swapped(pixels))[1].tobytes()
    texts = {key: metadata.tags[name] for name, key in PNG_TAGS.items() if name in metadata.tags} | {"Software": TOOL}
    chunks = [_text_chunk(key, text.encode()) for key, text in texts.items()]
    if metadata.profile and pixels.ndim == 3:
        chunks.append(_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.profile)))
    if aspect != 1:
        chunks.append(_chunk(b"pHYs", struct.pack(">IIB", aspect.denominator, aspect.numerator, 0)))
    return b"".join([data[:PNG_HEADER_END], *chunks, xmp_chunk(xmp), data[PNG_HEADER_END:]])


def tiff(pixels: Array, metadata: Metadata, aspect: Fraction, xmp: bytes) -> bytes:
    import tifffile

    texts = {key: metadata.tags[name].encode() for name, key in TIFF_TAGS.items() if name in metadata.tags}
    tifffile.imwrite(
        file := io.BytesIO(),
        pixels,
        photometric="rgb" if pixels.ndim == 3 else "minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
        resolution=(72, float(72 * aspect)),
        iccprofile=(pixels.ndim == 3 and metadata.profile) or None,
        software=TOOL,
        metadata=None,
        extratags=[(Tag.XMLPacket, "B", len(xmp), xmp, True), *((key, "s", 0, texts[key], True) for key in texts)],
        maxworkers=1,
    )
    return file.getvalue()
