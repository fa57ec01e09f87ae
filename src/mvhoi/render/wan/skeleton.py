"""The hand skeleton of the authors' figure, from which the video model draws a hand that it is not shown."""

import colorsys

import cv2
import numpy as np

from mvhoi.core.types import Array, Box, Hands, Poses
from mvhoi.vision.skinning import PARENTS, hand_model

# As in OpenPose, each of the 20 bones has a hue of its own, and the joints are blue.
BONE_COLOURS = [tuple(255 * value for value in colorsys.hsv_to_rgb(bone / 20, 1, 1)) for bone in range(20)]
JOINT_COLOUR = 0, 0, 255
THICKNESS = 1 / 128  # Of the picture's shorter side.
SUBPIXEL_BITS = 4


def joints_in(window: Box, size: tuple[int, int], joints: Array, present: Array) -> Array:
    """Both hands' joints (2, 21, 2) in a window, from the frame's pixels. A hand that is not present has NaN."""
    within = (joints + 0.5 - (window.x, window.y)) * size / (window.width, window.height) - 0.5
    return np.where(present[:, None, None], within, np.nan).astype(np.float32)


def fitted_joints(hands: Hands, poses: Poses, frame: int) -> tuple[Array, Array]:
    """The joints (2, 21, 2) in a frame's pixels, and which hands are present, given the old object's poses."""
    points = hand_model().skeleton(hands.frames[frame], hands.angles[frame])[0]
    return poses[frame].unturned().project(points.reshape(-1, 3))[0, :, :2].reshape(2, -1, 2), hands.present[frame]


def has_skeleton(joints: Array) -> Array:
    """For each frame of (..., 2, 21, 2). One without keeps its real hands."""
    return np.asarray(np.isfinite(joints).all((-2, -1)).any(-1))


def draw_skeletons(picture: Array, joints: Array) -> None:
    """On uint8 (H, W, 3), in place."""
    thickness = max(round(THICKNESS * min(picture.shape[:2])), 1)
    for hand in joints[np.isfinite(joints).all((1, 2))]:
        points = np.rint(hand * 2**SUBPIXEL_BITS).astype(np.int32).tolist()
        for point, parent, colour in zip(points[1:], PARENTS[1:], BONE_COLOURS, strict=True):
            cv2.line(picture, points[parent], point, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
        for point in points:
            cv2.circle(picture, point, thickness << SUBPIXEL_BITS, JOINT_COLOUR, -1, cv2.LINE_AA, SUBPIXEL_BITS)
