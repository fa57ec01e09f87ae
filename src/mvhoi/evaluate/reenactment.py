"""The inputs of self-reenactment: a clip with its object hidden, and photos cut from its own frames."""

from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from mvhoi.core.types import CUBE, WINDOW, Array, Patch, Track, upright_axes
from mvhoi.evaluate.cases import Case
from mvhoi.evaluate.provenance import SELF_PHOTOS, Provenance
from mvhoi.media.clip import Clip
from mvhoi.media.files import whole_file
from mvhoi.media.frame import Frame
from mvhoi.media.writer import picture_writer, write_edited
from mvhoi.product.cameras.sides import side_name
from mvhoi.scene.frame_mask import mask_in_frame
from mvhoi.scene.references import most_different_frames
from mvhoi.vision.image import push_pull, to_bytes, to_float
from mvhoi.vision.masks import convex_mask, grow, hull
from mvhoi.vision.rotations import yaw

SOFT_EDGE = 64  # Of 255: a mask cut at this alpha includes its blurred edge.
BOX_IOU = 0.88  # With its box's silhouette. That of a can seen from a corner of its box is about 0.7.
BOX_FRAMES, BOX_EXCEPTIONS = 24, 0.2  # The most frames that are compared, and the share that may fall short.


def _box_outline(track: Track, index: int) -> Array:
    """The silhouette, in a frame's window, of the box that was fitted round the object."""
    corners = track.poses[index].in_crop(track.window(index)).project(CUBE * track.extent)[0, :, :2]
    return convex_mask(corners, (WINDOW, WINDOW))


def is_box(track: Track) -> bool:
    """Whether the object fills its box in nearly all frames, as far as nothing hides it."""
    seen = np.flatnonzero(track.seen).tolist()

    def filled(index: int) -> float:
        layers, outline = track.layers[index], _box_outline(track, index)
        mask, shown = layers.mask > 127, layers.front <= SOFT_EDGE
        return (mask & outline & shown).sum() / max(((mask | outline) & shown).sum(), 1)

    return bool(np.quantile([*map(filled, seen[:: len(seen) // BOX_FRAMES + 1])], BOX_EXCEPTIONS) > BOX_IOU)


def _photo(clip: Clip, track: Track, index: int, boxlike: bool) -> Array:
    """uint8 RGBA of the object in one frame, upright, with what fingers hide of it filled in."""
    layers = track.layers[index]
    mask = layers.mask > 127
    covered = grow(layers.front > SOFT_EDGE, 2)
    # A convex hull would cut off the corner by which a box is held.
    whole = mask | (_box_outline(track, index) if boxlike else hull(mask)) & covered
    colour = push_pull(to_float(clip.frame(index).window(track.window(index))), grow(mask & ~covered, -2))
    axes, middle = upright_axes(track.poses.rotation[index][None])[0] * [[1], [-1]], np.full(2, WINDOW / 2)
    return cv2.warpAffine(to_bytes(np.dstack([colour, whole])), np.c_[axes, middle - axes @ middle], (WINDOW, WINDOW))


def _write_hidden(clip: Clip, track: Track, folder: Path) -> None:
    """The clip with the object's pixels grey, and the mask of those."""
    with (
        whole_file(folder / "hidden.mkv", overwrite=True) as video,
        whole_file(folder / "mask.mkv", overwrite=True) as masks,
        picture_writer(masks, "matroska", clip.rate) as write_mask,
    ):

        def hidden(frame: Frame) -> av.VideoFrame:
            mask = mask_in_frame(track, frame.index, level=SOFT_EDGE)
            write_mask(mask * np.uint8(255))
            before = frame.read(frame.whole, clip.size)
            after = np.where(mask[..., None], np.float32(0.5), before)
            return frame.edited(Patch(frame.whole, before, after, mask.astype(np.float32)))

        write_edited(clip, map(hidden, clip.frames()), video, "matroska")


def self_case(case: Case, track: Track, provenance: Provenance) -> Case:
    """Write what a method is given to put the clip's own object back, and return the case that scores it."""
    clip, frames, photos = Clip.open(case.source), most_different_frames(track), []
    _write_hidden(clip, track, provenance.folder)
    folder, boxlike = provenance.folder / SELF_PHOTOS, is_box(track)
    for stale in folder.glob("frame-*.png"):
        stale.unlink()
    for index, azimuth in zip(frames, yaw(track.poses.rotation[frames]), strict=True):
        photos.append(folder / f"frame-{index}-{side_name(azimuth, 8)}.png")
        with whole_file(photos[-1], overwrite=True) as partial:
            Image.fromarray(_photo(clip, track, index, boxlike)).save(partial, "PNG")
            provenance.record(SELF_PHOTOS, partial, provenance.case_key)
    return replace(case, truth=case.source, photos=photos, left_out=tuple(frames))
