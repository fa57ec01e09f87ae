"""Reading photos as people save them."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.colour import is_srgb, photo_to_srgb
from mvhoi.media.files import check_input, pictures_in
from mvhoi.media.limits import MAX_PHOTO_PIXELS, MAX_PHOTOS
from mvhoi.vision.image import to_bytes

WORKING_SIDE = 1536
REDUCED_SIDE = 3 * WORKING_SIDE  # Binning a photo down to this before Lanczos saves gigabytes, and does not show.
_PILLOW_LIMIT = threading.RLock()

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
def _raised_pillow_limit() -> Iterator[None]:
    """Pillow refuses more than 179 megapixels. Its limit is the whole process's, so it is put back."""
    with _PILLOW_LIMIT:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Open a picture without decoding it, and turn any failure to read it into a message."""
    check_input(path)
    too_large = InputError(f"{path} is too large; the limit is {MAX_PHOTO_PIXELS // 10**6} megapixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), ExitStack() as stack:
            try:
                image = stack.enter_context(Image.open(path))
            except Image.DecompressionBombError:
                stack.enter_context(_raised_pillow_limit())
                image = stack.enter_context(Image.open(path))
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise too_large
            if image.format == "AVIF":
                _add_nclx(image, path)
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not a picture that can be read") from error


def _add_nclx(image: Image.Image, path: Path) -> None:
    """Give an AVIF its colour tags as pillow-heif gives them to a HEIC. Pillow does not report them."""
    with suppress(av.FFmpegError, IndexError), path.open("rb") as file, av.open(file, "r", "mov") as container:
        tags = container.streams.video[0].codec_context
        image.info["nclx_profile"] = {
            "color_primaries": tags.color_primaries,
            "transfer_characteristics": tags.color_trc,
        }


def read_photo(path: Path) -> Array:
    """Upright uint8 sRGB with alpha, at most WORKING_SIDE pixels a side."""
    with open_picture(path) as image:
        image.draft(None, (WORKING_SIDE, WORKING_SIDE))
        ImageOps.exif_transpose(image, in_place=True)
        factor = max(image.size) // REDUCED_SIDE
        return np.array(in_srgb(image.reduce(factor) if factor > 1 and image.mode == "RGB" else image, WORKING_SIDE))


def in_srgb(image: Image.Image, longest: int | None) -> Image.Image:
    """RGBA, shrunk if a side is longer than `longest`."""
    profile, nclx = image.info.get("icc_profile"), image.info.get("nclx_profile")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode != "CMYK":
        image = image.convert("RGBA")
    if longest:
        image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    if profile:
        return _from_icc(image, profile).convert("RGBA")
    if nclx:
        return _from_nclx(image.convert("RGBA"), nclx["color_primaries"], nclx["transfer_characteristics"])
    return image.convert("RGBA")


def _from_nclx(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    if is_srgb(primaries, transfer):
        return image
    pixels = np.array(image)
    pixels[..., :3] = to_bytes(photo_to_srgb(pixels[..., :3] / np.float32(255), primaries, transfer))
    return Image.fromarray(pixels)


def _from_icc(image: Image.Image, profile: bytes) -> Image.Image:
    mode = "RGBA" if image.mode == "RGBA" else "RGB"
    try:
        return (
            ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode=mode)
            or image
        )
    except ImageCms.PyCMSError:  # Viewers, too, ignore a profile that does not fit.
        return image
