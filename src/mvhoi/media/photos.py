"""Reading photos as people save them."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from mvhoi.errors import InputError
from mvhoi.media.files import check_input, pictures_in
from mvhoi.types import Array

MAX_PHOTOS = 12
MAX_PIXELS = 170_000_000
WORKING_SIDE = 1536

register_heif_opener()


def find_photos(paths: Sequence[Path]) -> list[Path]:
    """The files named, and those in the folders named."""
    found = [photo for path in paths for photo in (pictures_in(path) if path.is_dir() else [path])]
    if not found:
        raise InputError(f"{paths[0]} holds no photos" if paths else "no photos were given")
    if len(found) > MAX_PHOTOS:
        raise InputError(f"{len(found)} photos were given; the limit is {MAX_PHOTOS}")
    for photo in found:
        with open_picture(photo):  # Its header alone shows most faults, before any work is done.
            pass
    return found


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Open a picture without decoding it, and turn any failure to read it into a message."""
    check_input(path)
    too_large = InputError(f"{path} is too large; the limit is {MAX_PIXELS // 10**6} megapixels")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a picture that can be read") from error


def read_photo(path: Path) -> Array:
    """Upright uint8 sRGB with alpha, at most WORKING_SIDE pixels a side."""
    with open_picture(path) as opened:
        opened.draft(None, (WORKING_SIDE, WORKING_SIDE))
        return np.array(in_srgb(ImageOps.exif_transpose(opened), WORKING_SIDE))


def in_srgb(image: Image.Image, longest: int | None) -> Image.Image:
    """RGBA, shrunk if a side is longer than `longest`."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode != "CMYK":
        image = image.convert("RGBA")
    if longest:
        image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    return _to_srgb(image, profile).convert("RGBA")


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if not profile:
        return image
    mode = "RGBA" if image.mode == "RGBA" else "RGB"
    try:
        return (
            ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode=mode)
            or image
        )
    except ImageCms.PyCMSError:  # Viewers, too, ignore a profile that does not fit.
        return image
