"""OpenEXR pictures. The library is imported on first use."""

import io
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.files import check_input
from mvhoi.media.limits import check_frame_size
from mvhoi.media.marks import TOOL
from mvhoi.media.metadata import allowed

Attributes = dict[str, Any]

MAGIC = b"v/1\x01"
TAGS = {"owner": "copyright", "comments": "comment"}
# As in `metadata`, an allow-list: the others hold places, serial numbers and paths.
TRAVELLING = frozenset(
    {"timeCode", "keyCode", "framesPerSecond", "captureRate", "capDate", "utcOffset", "reelName", "imageCounter"}
    | {"expTime", "shutterAngle", "aperture", "tStop", "focus", "isoSpeed", "nominalFocalLength"}
    | {"chromaticities", "whiteLuminance", "adoptedNeutral", "colorInteropID"}
)


def is_exr(path: Path) -> bool:
    return path.suffix.lower() == ".exr"


def _unreadable(path: Path) -> InputError:
    return InputError(f"{path} is a kind of EXR that cannot be read; save it as one flat part of half or float RGB")


def _parts(path: Path, header_only: bool) -> list[Any]:
    import OpenEXR

    check_input(path)
    if not (data := path.read_bytes()).startswith(MAGIC):
        raise InputError(f"{path} is not an EXR picture")
    parts = None
    while parts is None:
        try:
            parts = OpenEXR.File(io.BytesIO(data), separate_channels=True, header_only=header_only).parts
        except UnicodeDecodeError as error:  # The library takes only UTF-8, and older tools write a © in Latin-1.
            size, plain = len(error.object).to_bytes(4, "little"), error.object.decode("latin-1")
            parts = None if size + error.object in data else []
            data = data.replace(size + error.object, size + plain.encode("ascii", "replace"), 1)
        except (RuntimeError, ValueError, ZeroDivisionError):
            parts = []
    if not parts:  # It leaves out a part whose pixels it cannot decode.
        raise InputError(f"{path} is damaged or cut short")
    return parts


@dataclass(frozen=True, eq=False)
class Header:
    attributes: Attributes

    @classmethod
    def of(cls, path: Path) -> Self:
        first, *others = _parts(path, header_only=True)
        header = cls(dict(first.header))
        subsampled = any(channel.xSampling * channel.ySampling > 1 for channel in first.header["channels"])
        if others or subsampled or "deep" in str(first.header.get("type")) or not header.colours:
            raise _unreadable(path)
        for start, end in header.windows:
            check_frame_size(path, tuple((end - start).tolist()))
        return header

    @property
    def windows(self) -> Array:
        """The display window and the data window, each as x and y of its start and of its exclusive end."""
        corners = np.array([self.attributes["displayWindow"], self.attributes["dataWindow"]], np.int64)
        corners[:, 1] += 1
        return corners

    @property
    def channels(self) -> list[str]:
        return [channel.name for channel in self.attributes["channels"]]

    @property
    def colours(self) -> list[str]:
        """The channels that give red, green, blue and any alpha. A lone channel, such as a matte's, is grey."""
        names = self.channels
        if len(names) == 1:
            return names * 3
        colours = next(([*three] for three in ("RGB", "YYY", "AAA") if set(three) <= set(names)), [])
        return colours + ["A"] * ("A" in names and "A" not in colours)

    @property
    def rate(self) -> Fraction | None:
        rate = self.attributes.get("framesPerSecond")
        return rate if isinstance(rate, Fraction) and rate > 0 else None

    @property
    def pixel_aspect(self) -> Fraction:
        aspect = self.attributes["pixelAspectRatio"]
        return Fraction(aspect if 0.1 <= aspect <= 10 else 1).limit_denominator(1000)

    @property
    def chromaticities(self) -> tuple[float, ...]:
        stated = self.attributes.get("chromaticities")
        return stated if isinstance(stated, tuple) and len(stated) == 8 else ()

    @property
    def tags(self) -> dict[str, str]:
        texts = {tag: text for name, tag in TAGS.items() if isinstance(text := self.attributes.get(name), str)}
        return allowed(texts, texts.keys())

    @property
    def travelling(self) -> Attributes:
        return {name: value for name, value in self.attributes.items() if name in TRAVELLING}

    @property
    def unread(self) -> list[str]:
        """What the picture holds beside its colour and alpha."""
        shown, stored = self.windows
        overscan = bool((stored.clip(*shown) != stored).any())
        return ["overscan"] * overscan + [f"channel {name}" for name in self.channels if name not in self.colours]


def read(path: Path) -> Array:
    """RGB or RGBA in the display window, as float16 or float32."""
    header, channels = Header.of(path), _parts(path, header_only=False)[0].channels
    planes = [channels[name].pixels for name in header.colours]
    if any(plane.dtype.kind != "f" for plane in planes):
        raise _unreadable(path)
    shown, stored = header.windows
    pixels = np.zeros((*(shown[1] - shown[0])[::-1], len(planes)), np.result_type(*planes))
    common = stored.clip(*shown)
    target, source = (tuple(map(slice, *(common - start)[:, ::-1])) for start in (shown[0], stored[0]))
    for index, plane in enumerate(planes):
        pixels[..., index][target] = plane[source]
    return pixels


def encoded(pixels: Array, tags: dict[str, str], aspect: Fraction, others: Attributes, xmp: bytes) -> bytes:
    """A ZIP-compressed file of grey, RGB or RGBA pixels, which are float16 or float32."""
    import OpenEXR

    header = {name: tags[tag] for name, tag in TAGS.items() if tag in tags} | others
    header |= {"compression": OpenEXR.ZIP_COMPRESSION, "pixelAspectRatio": float(aspect)}
    header |= {"software": TOOL, "xmp": xmp.decode()}
    name = "Y" if pixels.ndim == 2 else "RGBA"[: pixels.shape[2]]
    OpenEXR.File(header, {name: np.ascontiguousarray(pixels)}).write(file := io.BytesIO())
    return file.getvalue()
