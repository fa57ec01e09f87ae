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
from mvhoi.scene.frame_mask import mask_in_frame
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
        edited = np.zeros(frame.size[::-1], bool) if patch is None else frame.reach_of(patch)
        self._write_source(mask_in_frame(self._track, frame.index) * np.uint8(255))
        self._write_edit(edited * np.uint8(255))

    def write_anchors(self, product: Product, target: TargetPoses) -> None:
        """The product alone, on white, at even steps through the clip."""
        seen = sorted(target.pictures) or np.flatnonzero(self._track.seen).tolist()
        frames = sorted({seen[place] for place in np.linspace(0, len(seen) - 1, COLUMNS * ROWS).round().astype(int)})
        sheet, states = Image.new("RGB", (TILE * COLUMNS, TILE * -(-len(frames) // COLUMNS)), "white"), States(product)
        for place, frame in enumerate(frames):
            picture = target.pictures[frame] if target.pictures else states.drawn(target.poses.rotation[frame], TILE)
            tile = Image.fromarray(resize(picture, TILE)[..., :3])
            ImageDraw.Draw(tile).text((4, 4), str(frame), "black")
            sheet.paste(tile, (place % COLUMNS * TILE, place // COLUMNS * TILE))
        sheet.save(self._paths[ANCHORS], "PNG")

    def write_report(self, text: str) -> None:
        self._paths[REPORT].write_text(text, encoding="utf-8")
