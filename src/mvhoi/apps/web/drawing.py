"""The new product before a swap: in a frame, on the turntable, and cut out of a photo."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mvhoi.api.previews import Previewer
from mvhoi.api.project import Project
from mvhoi.apps.web.footage import open_clip, open_product, open_track, remembered
from mvhoi.core.edits import Edits
from mvhoi.core.errors import InputError
from mvhoi.core.types import Array, Box, Poses, Track
from mvhoi.product.cameras.angles import camera_angles, camera_rotations
from mvhoi.product.cameras.sides import view_name
from mvhoi.product.turntable import DISTANCE, GROUND, KEY
from mvhoi.vision.image import mix, to_bytes, to_float
from mvhoi.vision.shader import Shader
from mvhoi.vision.shading import developed, lit

DRAFT_SIDE = 640
TURNTABLE_SIDE, TURNTABLE_FILL = 560, 0.47  # Pixels, and the product's radius over that.
SQUARES, SQUARE_GREYS, FADED = 40, (0.55, 0.7), 0.22  # The chequerboard behind a cut-out, and what shows of the rest.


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
        whole, target = Box(0, 0, 1 / zoom, 1 / zoom), _placed(project, 1).target
        clip = clip.resized((math.ceil(clip.size[0] * zoom), math.ceil(clip.size[1] * zoom)))
        target, look = (
            replace(target, poses=target.poses.in_crop(whole, 1)),
            replace(track.look, blur=track.look.blur * zoom),
        )
        track = replace(
            track, size=clip.size, windows=track.windows * zoom, poses=track.poses.in_crop(whole, 1), look=look
        )
    return Previewer(
        clip, track, open_product(project.product_file), project.adjustments(), project.corrections(), target
    )


@remembered
def previewer_of(project: Project, draft: bool) -> Previewer:
    """Keyframes and the look do not place the product again. A `draft` is small, so that it keeps up with a drag."""
    zoom = min(DRAFT_SIDE / max(open_clip(project.folder / project.video).size), 1) if draft else 1
    edits = project.corrections()
    keys = [
        replace(key, offset=(key.offset[0] * zoom, key.offset[1] * zoom), nearer=key.nearer * zoom)
        for key in edits.keyframes
    ]
    unedited = replace(project, edits=Edits(matte=project.edits.matte, plate=project.edits.plate))
    return _placed(unedited, zoom).edited(replace(edits, keyframes=tuple(keys)))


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


def sides_of(product: Path) -> list[str]:
    """The side that each photo was found to show."""
    angles = camera_angles(open_product(product).views.rotation)
    return [view_name(azimuth, elevation) for azimuth, elevation, _ in angles[: len(open_product(product).photos)]]


@remembered
def _shader(product: Path) -> Shader:
    return Shader(open_product(product), see_through=True)


def turned(product: Path, azimuth: float, elevation: float) -> Array:
    """uint8 RGB, from angles in degrees. The scale is the same from every side."""
    side, per_radius = TURNTABLE_SIDE, np.ones(1) / open_product(product).radius
    rotation, centre = camera_rotations(np.radians([[azimuth, elevation, 0]])), np.full((1, 2), (side - 1) / 2)
    pose = Poses(rotation, centre, TURNTABLE_FILL * side * per_radius, per_radius / DISTANCE)
    light = lit(_shader(product).g_buffer(pose, Box(0, 0, side, side)), KEY)
    return to_bytes(mix(np.full((side, side, 3), GROUND, np.float32), *developed(light, np.ones(3), np.zeros(3))))


def on_chequerboard(picture: Array, mask: Array) -> Array:
    y, x = np.indices(mask.shape) * SQUARES // max(mask.shape)
    board = np.repeat(np.array(SQUARE_GREYS, np.float32)[(x + y) % 2, None], 3, -1)
    return to_bytes(mix(board, to_float(picture[..., :3]), np.where(mask, 1, FADED)))
