"""A folder of numbered pictures as a video."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import av
from PIL import ImageOps

from mvhoi.errors import InputError
from mvhoi.media.colour import FULL
from mvhoi.media.files import pictures_in
from mvhoi.media.photos import in_srgb, open_picture

RATE = 25


def filmed(folder: Path, most_pixels: int, most_seconds: int) -> Path:
    """A lossless temporary file, which is the caller's to remove."""
    paths = pictures_in(folder)
    if not 0 < len(paths) <= most_seconds * RATE:
        raise InputError(f"{folder} holds {len(paths)} pictures; a video needs 1 to {most_seconds * RATE:,}")
    with ExitStack() as on_failure, tempfile.NamedTemporaryFile(suffix=".mkv", delete=False) as file:
        on_failure.callback(Path(file.name).unlink)
        with av.open(file, "w", "matroska") as output:
            stream = output.add_stream("ffv1", RATE, {"level": "3"}, pix_fmt="bgr0", color_range=FULL)
            for path in paths:
                with open_picture(path) as opened:
                    if opened.width * opened.height > most_pixels:
                        raise InputError(f"{path} is too large ({opened.width}x{opened.height}) for a video's frame")
                    picture = in_srgb(ImageOps.exif_transpose(opened), None).convert("RGB")
                if path is paths[0]:
                    stream.width, stream.height = picture.size
                elif picture.size != (stream.width, stream.height):
                    raise InputError(f"{path} is not of the same size as {paths[0].name}")
                output.mux(stream.encode(av.VideoFrame.from_image(picture)))
            output.mux(stream.encode())
        on_failure.pop_all()
    return Path(file.name)
