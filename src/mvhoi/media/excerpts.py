"""Small videos that any browser plays."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from mvhoi.core.types import Array
from mvhoi.media.files import whole_file
from mvhoi.media.frame import Frame
from mvhoi.media.writer import picture_writer
from mvhoi.vision.image import to_bytes


def shrunk(frame: Frame, longest: int) -> Array:
    """A whole frame as uint8, with even sides."""
    share = min(longest / max(frame.size), 1)
    width, height = (2 * max(round(side * share / 2), 1) for side in frame.size)
    return to_bytes(frame.read(frame.whole, (width, height)))


def write_excerpt(path: Path, pictures: Iterable[Array], rate: Fraction) -> Path:
    """A silent .mp4 that carries none of the source's metadata."""
    with whole_file(path, overwrite=True) as partial, picture_writer(partial, "mp4", rate) as write:
        for picture in pictures:
            write(picture)
    return path
