"""What `--keep` leaves beside the video, for checking a swap."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mvhoi.core.types import Patch, Product, TargetPoses, Track
from mvhoi.media.clip import Clip
from mvhoi.media.files import whole_file
from mvhoi.media.frame import Frame
from mvhoi.media.writer import picture_writer
from mvhoi.priors.states import States
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import resize

SOURCE_MASK, EDIT_MASK, ANCHORS, REPORT = FILES = "source_mask.mkv", "edit_mask.mkv", "anchors.png", "report.json"
TILE, COLUMNS, ROWS = 192, 8, 3


class Keeper:
    """Writes the files as the frames go by. They appear when the swap has ended well, and not before."""

    def __init__(self, stack: ExitStack, folder: Path, clip: Clip, track: Track, overwrite: bool) -> None:
        self._track = track
        self._paths = {name: stack.enter_context(whole_file(folder / name, overwrite)) for name in FILES}
        self._write_source, self._write_edit = (
            stack.enter_context(picture_writer(self._paths[name], "matroska", clip.rate))
            for name in (SOURCE_MASK, EDIT_MASK)
        )

    def add(self, frame: Frame, patch: Patch | None) -> None:
        source, edit = np.zeros((2, frame.size[1], frame.size[0]), np.uint8)
        if patch is not None:
            window = self._track.window(frame.index)
            source[recrop(self._track.layers[frame.index].mask, window, frame.whole, frame.size, outside=0) > 127] = 255
            edit[frame.reach_of(patch)] = 255
        self._write_source(source)
        self._write_edit(edit)

    def write_anchors(self, product: Product, anchors: TargetPoses) -> None:
        """The product alone, on white, at even steps through the clip."""
        seen = sorted(anchors.pictures) or np.flatnonzero(self._track.seen).tolist()
        frames = sorted({seen[place] for place in np.linspace(0, len(seen) - 1, COLUMNS * ROWS).round().astype(int)})
        sheet, states = Image.new("RGB", (TILE * COLUMNS, TILE * -(-len(frames) // COLUMNS)), "white"), States(product)
        for place, frame in enumerate(frames):
            picture = anchors.pictures[frame] if anchors.pictures else states.drawn(anchors.poses.rotation[frame], TILE)
            tile = Image.fromarray(resize(picture, TILE)[..., :3])
            ImageDraw.Draw(tile).text((4, 4), str(frame), "black")
            sheet.paste(tile, (place % COLUMNS * TILE, place // COLUMNS * TILE))
        sheet.save(self._paths[ANCHORS], "PNG")

    def write_report(self, text: str) -> None:
        self._paths[REPORT].write_text(text, encoding="utf-8")
