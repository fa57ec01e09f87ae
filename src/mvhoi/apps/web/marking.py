"""The old object's mask in one frame: as it was found, as the user's clicks select it, or as it was tracked."""

import json
from copy import copy
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np

from mvhoi.api.project import Project
from mvhoi.apps.web.footage import open_clip, open_track, remembered
from mvhoi.core.types import Array, Box
from mvhoi.media.clip import Clip
from mvhoi.media.files import whole_file
from mvhoi.media.frame import Frame
from mvhoi.models.perception.view import Perception, load_perception
from mvhoi.models.segmentation.proposals import Points, Selection, ask, best_of, corners_of
from mvhoi.models.segmentation.selection import held_objects
from mvhoi.scene.frame_mask import mask_in_frame
from mvhoi.scene.tracking.held import held_longest
from mvhoi.scene.tracking.prompts import Prompt, Prompts
from mvhoi.vision.crops import recrop

_ENCODING = Lock()  # A click waits for the encoding that began when the playhead stopped, and does not repeat it.


@remembered
def _encoded(video: Path, index: int, device: str) -> tuple[Perception, Frame]:
    perception, frame = copy(load_perception(device)), open_clip(video).frame(index)
    perception.view = lru_cache(8)(perception.view)  # type: ignore[method-assign, assignment]
    perception.view(frame)
    return perception, frame


def encoded(project: Project, index: int, device: str) -> tuple[Perception, Frame]:
    """A frame, and networks that have seen it. A click then costs only SAM's decoder."""
    with _ENCODING:
        return _encoded(project.folder / project.video, index, device)


def held(project: Project, device: str) -> tuple[int, list[float]]:
    """The frame and the point from which tracking starts when there is no click."""
    if not (saved := project.made(".json", project.video, project.start, project.end)).exists():
        clip = Clip.open(project.folder / project.video)
        found = held_longest(load_perception(device), clip, clip.between(project.start, project.end))
        with whole_file(saved, overwrite=True) as partial:
            partial.write_text(json.dumps(found))
    index, point = json.loads(saved.read_text())
    return index, point


def _roughly(perception: Perception, frame: Frame, points: Points) -> Selection | None:
    """From the view of the whole picture alone."""
    view = perception.view(frame)
    if len(points.clicks):
        return best_of(ask(perception.sam, view, points), points)
    boxed = (ask(perception.sam, view, points, corners_of(mask)) for mask in held_objects(view))
    return best_of(next(boxed, []), points)


def _selected(project: Project, index: int, rough: bool, device: str) -> Selection | None:
    on, off = ([(it.x, it.y) for it in project.clicks if (it.frame, it.keep) == (index, keep)] for keep in (1, 0))
    prompt = Prompts.check(open_clip(project.folder / project.video), on, None, None, index, None, off).by_frame[index]
    perception, frame = encoded(project, index, device)
    if rough:
        return _roughly(perception, frame, Points(prompt.clicks, prompt.excluded))
    return (prompt if on or off else Prompt(held=np.array(held(project, device)[1]))).select(perception, frame)


def mask_of(project: Project, index: int, size: tuple[int, int], rough: bool, device: str) -> Array | None:
    """bool at `size`. A `rough` one is quick, and may not be found where the full search finds one."""
    clip = open_clip(project.folder / project.video)
    if project.track_file.exists():
        return mask_in_frame(open_track(project.track_file), clip.checked(index), size)
    if (found := _selected(project, index, rough, device)) is None:
        return None
    return recrop(found.mask * np.uint8(255), found.view.box, Box(0, 0, *clip.size), size, outside=0) > 127
