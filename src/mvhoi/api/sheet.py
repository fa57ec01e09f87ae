"""A swap's contact sheet: the source over the result, in frames spread through the clip."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array, Box, Track
from mvhoi.media.files import whole_file
from mvhoi.media.frame import Frame
from mvhoi.vision.image import to_bytes

SHEETS = ".jpg", ".jpeg", ".png"
COLUMNS, TILE = 6, 320
Frames = Callable[[int], Frame]


def _round_object(track: Track, index: int) -> Box:
    """Its window, moved into the picture."""
    window = track.window(index)
    side = min(window.width, *track.size)
    return Box.square(window.centre.clip(side / 2 - 0.5, np.array(track.size) - side / 2 - 0.5), side)


def contact_sheet(track: Track, source: Frames, result: Frames) -> Image.Image:
    seen = np.flatnonzero(track.seen)
    frames = np.unique(seen[np.linspace(0, len(seen) - 1, COLUMNS).round().astype(int)]).tolist()

    def column(index: int) -> Array:
        return np.vstack([to_bytes(frame(index).read(_round_object(track, index), TILE)) for frame in (source, result)])

    sheet = Image.fromarray(np.hstack(list(mapped(column, frames))))
    for place, index in enumerate(frames):
        ImageDraw.Draw(sheet).text(
            (place * TILE + 6, 4), str(index), "white", font_size=16, stroke_width=2, stroke_fill=0
        )
    return sheet


def write_sheet(sheet: Image.Image, path: Path, overwrite: bool) -> None:
    with whole_file(path, overwrite) as partial:
        sheet.save(partial, quality=92)
