"""The authors' data layout: a table of cases, each a driving clip and photos of the object that is to follow it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Cutout
from mvhoi.media.clip import Clip
from mvhoi.media.files import check_input, path_in_table
from mvhoi.media.masks import Masks
from mvhoi.media.photos import find_photos
from mvhoi.media.tables import read_table
from mvhoi.vision.image import resize

REQUIRED = "video_id", "obj_name", "motion_path", "motion_mask_path"


@dataclass(frozen=True)
class Footage:
    video: Path
    mask: Path

    def open(self) -> tuple[Clip, Masks]:
        clip = Clip.open(self.video)
        masks = Masks(self.mask, clip)
        if not masks.every_frame:
            raise InputError(f"the mask {self.mask} has one frame and {self.video} has {len(clip)}")
        return clip, masks

    def cutouts(self, start: int = 0) -> Iterator[Cutout]:
        """The object in each frame. Where it is hidden, it stays as it last was."""
        (clip, masks), latest = self.open(), None
        for frame, mask in zip(clip.frames(start), masks.read(start), strict=True):
            mask = resize(mask.astype(np.float32), clip.size) > 0.5
            latest = Cutout(frame.picture(), mask) if mask.any() else latest
            if latest is None:
                raise InputError(f"the mask {self.mask} is empty in frame {frame.index}")
            yield latest


@dataclass(frozen=True)
class TransferCase:
    """A case of the first stage alone, in which the object of the photos is to move as the driving one does."""

    name: str
    photos: list[Path]
    motion: Footage
    truth: Footage | None  # that object, so moving
    first_frame: Path | None

    @property
    def files(self) -> list[Path]:
        clips = [path for one in filter(None, (self.motion, self.truth)) for path in (one.video, one.mask)]
        return [*self.photos, *clips, *filter(None, [self.first_frame])]


def _case(row: dict[str, str], root: Path) -> TransferCase:
    if missing := [name for name in REQUIRED if name not in row]:
        raise InputError(f"{missing[0]} is empty")
    if ("video_path" in row) != ("obj_mask_path" in row):
        raise InputError("video_path and obj_mask_path go together")
    name = row["video_id"]
    paths = {column: path_in_table(cell, root) for column, cell in row.items() if column.endswith(("_path", "_name"))}
    if name.startswith(".") or any(mark in name for mark in "/\\:") or not name.isprintable():
        raise InputError(f"video_id {name!r} cannot be a file's name")
    case = TransferCase(
        name,
        find_photos([paths["obj_name"]]),
        Footage(paths["motion_path"], paths["motion_mask_path"]),
        Footage(paths["video_path"], paths["obj_mask_path"]) if "video_path" in row else None,
        paths.get("first_frame_path"),
    )
    for path in case.files:
        if not path.is_dir():
            check_input(path)
    return case


def read_transfer_cases(table: Path) -> list[TransferCase]:
    """Paths are relative to the table's folder."""
    cases = []
    for number, row in read_table(table, REQUIRED).items():
        try:
            cases.append(_case(row, table.parent))
        except InputError as error:
            raise InputError(f"row {number} of {table}: {error}") from error
    names, counts = np.unique([case.name.casefold() for case in cases], return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{table} has the video_id {names[counts.argmax()]} more than once")
    return cases
