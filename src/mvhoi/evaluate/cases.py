"""The clips that methods are compared on, and how a result lines up with one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.clip import Clip
from mvhoi.media.files import read_text, whole_file
from mvhoi.media.frame import Frame
from mvhoi.media.identity import cache_key
from mvhoi.media.photos import find_photos, read_photo

VIDEOS = ".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".gif"
THUMBNAIL_SIDE = 480


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    source: Path
    truth: Path | None = None
    photos: list[Path] = field(default_factory=list)
    pointed: dict[str, Any] = field(default_factory=dict)  # the old object, as `analyse_clip` takes it
    left_out: tuple[int, ...] = ()  # the frames that served as photos


def videos_in(folder: Path) -> dict[str, Path]:
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return {path.stem: path for path in found if path.suffix.lower() in VIDEOS and not path.name.startswith(".")}


def _case(folder: Path) -> Case:
    videos, facts = videos_in(folder), folder / "case.json"
    pointed: dict[str, Any] = {"mask": videos["mask"]} if "mask" in videos else {}
    if facts.exists():
        text = read_text(facts)
        try:
            said = dict(json.loads(text))
        except (TypeError, ValueError) as error:
            raise InputError(f"{facts} is not a JSON object") from error
        if kinds := [kind for kind in ("click", "box") if kind in said]:
            pointed = {kinds[0]: said[kinds[0]], "at": said.get("frame")}
    if not pointed:
        raise InputError(f"{folder} needs a case.json with a click or a box, or a video named mask")
    photos = find_photos([folder / "product"]) if (folder / "product").is_dir() else []
    return Case(folder.name or folder.absolute().name, videos["video"], videos.get("truth"), photos, pointed)


def read_cases(folder: Path) -> list[Case]:
    """A folder for each case, or the folder of one."""
    found = [folder, *sorted(folder.iterdir())] if folder.is_dir() else []
    if not (cases := [_case(each) for each in found if "video" in videos_in(each)]):
        raise InputError(f"{folder} holds no cases; each is a folder with a video.mp4")
    return cases


def write_thumbnail(photo: Path, folder: Path) -> Path:
    """A small PNG of a photo, without its name or its metadata."""
    picture, path = Image.fromarray(read_photo(photo)), folder / f"{cache_key([photo])}.png"
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    with whole_file(path, overwrite=True) as partial:
        picture.save(partial, "PNG")
    return path


def paired_frames(result: Clip, source: Clip) -> Array:
    """The number of the result's frame for each of the source's, for as long as the result lasts.

    With as many frames, they pair off in order, since many methods force a frame rate. Otherwise they pair by time.
    """
    if len(result) == len(source):
        return np.arange(len(source))
    places = np.searchsorted(result.seconds(), source.seconds() - float(0.5 / result.rate) - 1e-6)
    return places[places < len(result)]


def in_step(result: Clip, source: Clip) -> Iterator[Frame]:
    """The result's paired frames, numbered as the source's and stretched to its size."""
    frames = result.frames()
    frame = next(frames)
    for index, place in enumerate(paired_frames(result, source).tolist()):
        while frame.index < place:
            frame = next(frames)
        yield Frame(index, frame.stored, source.size, frame.colour)
