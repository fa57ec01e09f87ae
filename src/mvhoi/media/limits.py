"""The largest inputs that are read."""

from pathlib import Path

from mvhoi.core.errors import InputError

MAX_FRAME_PIXELS = 8192 * 8192
MAX_SECONDS, MAX_FRAMES = 2 * 3600, 1_000_000
MAX_PHOTOS = 12
MAX_PHOTO_PIXELS = 210_000_000  # A phone's "200 megapixels" are up to 16384x12288.
MAX_MESH_BYTES, MAX_MESH_FACES = 500_000_000, 5_000_000  # The first is for all of its files.


def check_frame_size(path: Path, size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_FRAME_PIXELS:
        raise InputError(f"{path} is too large ({size[0]}x{size[1]}); the limit is 8192x8192")
