"""The new product in one frame, before a swap."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mvhoi.api.previews import Previewer
from mvhoi.api.project import Project
from mvhoi.apps.web.footage import open_clip, open_product, open_track, remembered
from mvhoi.core.edits import Edits, Keyframe
from mvhoi.core.errors import InputError
from mvhoi.core.types import Box, Track

DRAFT_SIDE = 640  # Pixels


def span_of(project: Project) -> range:
    return open_clip(project.folder / project.video).between(project.start, project.end)


def _track(project: Project) -> Track:
    if not (project.track_file.exists() and project.product_file.exists()):
        raise InputError("the preview is out of date; make it again")
    track = open_track(project.track_file)
    if not (seen := track.seen & np.isin(np.arange(len(track.seen)), span_of(project))).any():
        raise InputError("the object is not seen in the time range")
    return replace(track, seen=seen)


@remembered
def _placed(project: Project, zoom: float) -> Previewer:
    """With a `zoom` under 1, the same placement in a smaller video."""
    clip, track, target = open_clip(project.folder / project.video), _track(project), None
    if zoom < 1:
        clip = clip.resized((math.ceil(clip.size[0] * zoom), math.ceil(clip.size[1] * zoom)))
        pixel, target = Box(0, 0, 1 / zoom, 1 / zoom), _placed(project, 1).target
        target = replace(target, poses=target.poses.in_crop(pixel, 1))
        track = replace(track, size=clip.size, windows=track.windows * zoom, poses=track.poses.in_crop(pixel, 1))
        track = replace(track, look=replace(track.look, blur=track.look.blur * zoom))
    product = open_product(project.product_file)
    return Previewer(clip, track, product, project.adjustments(), project.corrections(), target)


def _zoomed(key: Keyframe, zoom: float) -> Keyframe:
    return replace(key, offset=(key.offset[0] * zoom, key.offset[1] * zoom), nearer=key.nearer * zoom)


@remembered
def previewer_of(project: Project, draft: bool) -> Previewer:
    """Keyframes and the look do not place the product again. A `draft` is small, so that it keeps up with a drag."""
    zoom = min(DRAFT_SIDE / max(open_clip(project.folder / project.video).size), 1) if draft else 1
    unedited = replace(project, edits=Edits(matte=project.edits.matte, plate=project.edits.plate))
    keyframes = tuple(_zoomed(key, zoom) for key in project.edits.keyframes)
    return _placed(unedited, zoom).edited(replace(project.corrections(), keyframes=keyframes))


def handle_in(project: Project, index: int) -> dict[str, Any] | None:
    """Where the product is drawn in a frame, and the keyframe from which a drag there starts."""
    previewer = previewer_of(project, False)
    if not _track(project).seen[index]:
        return None
    poses = previewer.target.poses
    radius = poses.scale[index] * open_product(project.product_file).radius
    return {
        "centre": poses.centre[index].tolist(),
        "radius": float(radius),
        "key": asdict(previewer.keyframe_at(index)),
    }
