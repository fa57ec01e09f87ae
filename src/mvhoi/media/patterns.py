"""The names of a picture sequence: a pattern such as shot.%04d.exr or shot.####.exr, or a folder."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

from mvhoi.core.errors import InputError
from mvhoi.media.files import PICTURE_SUFFIXES, pictures_in

READ_SUFFIXES, WRITTEN_SUFFIXES = PICTURE_SUFFIXES | {".exr"}, (".png", ".tif", ".tiff", ".exr")
MOST_DIGITS = 7  # Enough for a day's timecode. A longer number in a folder is a date or a time.


@dataclass(frozen=True)
class Pattern:
    folder: Path
    head: str
    digits: int  # to which the number is padded
    tail: str  # with the suffix

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None for any other name, and for a file that is really called so."""
        found = re.fullmatch(r"(.*?)(?:%(?:0(\d\d?))?d|(#+))([^#%]*)", path.name)
        if not found or path.suffix.lower() not in READ_SUFFIXES or os.path.lexists(path):
            return None
        return cls(path.parent, found[1], len(found[3]) if found[3] else int(found[2] or 1), found[4])

    @classmethod
    def like(cls, picture: Path) -> Self | None:
        """The pattern of a picture whose last number is its frame's."""
        found = re.fullmatch(r"(.*?)([0-9]+)([^0-9#%]*)", picture.stem)
        if not found or int(found[2]) >= 10**MOST_DIGITS:
            return None
        return cls(picture.parent, found[1], len(found[2]), found[3] + picture.suffix)

    @property
    def path(self) -> Path:
        return self.folder / f"{self.head}%0{self.digits}d{self.tail}"

    def frame(self, number: int) -> Path:
        return self.folder / f"{self.head}{number:0{self.digits}d}{self.tail}"

    def existing(self) -> dict[int, Path]:
        """By number, in order."""
        form, folder = re.compile(f"{re.escape(self.head)}([0-9]+){re.escape(self.tail)}"), self.folder.resolve()
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
        numbers = sorted({int(found[1]) for found in map(form.fullmatch, names) if found})
        return {number: self.frame(number) for number in numbers if self.frame(number).name in names}


def is_sequence(path: Path) -> bool:
    return path.is_dir() or Pattern.of(path) is not None


def files_at(path: Path) -> list[Path]:
    """The pictures of a folder or a pattern, or else the one file."""
    if pattern := Pattern.of(path):
        return list(pattern.existing().values())
    return pictures_in(path, READ_SUFFIXES) if path.is_dir() else [path]


def _numbered_in(folder: Path) -> dict[int, Path]:
    """Pictures whose names do not give frame numbers are counted from 0."""
    paths = files_at(folder)
    kinds = Counter((re.sub(r"\d+", "#", path.stem.casefold()), path.suffix.lower() == ".exr") for path in paths)
    if sum(count > 1 for count in kinds.values()) > 1:
        raise InputError(f"{folder} holds more than one sequence; name one, as in shot.####.exr")
    pattern = Pattern.like(paths[0]) if paths else None
    numbered = pattern.existing() if pattern else {}
    return numbered if list(numbered.values()) == paths else dict(enumerate(paths))


def numbered_frames(path: Path) -> dict[int, Path]:
    """A sequence's pictures by frame number, in order. A folder may hold only every n-th frame of a shot."""
    pattern = Pattern.of(path)
    frames = pattern.existing() if pattern else _numbered_in(path)
    if not frames:
        raise InputError(f"no picture matches {path}" if pattern else f"{path} holds no pictures")
    step = 1 if pattern else min((following - number for number, following in pairwise(frames)), default=1)
    if gaps := [number + step for number, following in pairwise(frames) if following >= number + 2 * step]:
        raise InputError(f"{path} lacks frame {gaps[0]}; its frames run from {min(frames)} to {max(frames)}")
    return frames


def output_for(video: Path, output: Path) -> Path:
    """A sequence that is written to a folder keeps its names. Any other output is as it was named."""
    if not is_sequence(video) or (output.suffix and not output.is_dir()):
        return output
    first = next(iter(numbered_frames(video).values()))
    name = (Pattern.of(video) or Pattern.like(first) or Pattern(video, "frame.", 4, first.suffix)).path
    return output / (name if name.suffix.lower() in WRITTEN_SUFFIXES else name.with_suffix(".png")).name
