"""Take the old object out, draw the new one as this camera would see it, and put the fingers back."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import WINDOW, Array, Box, Layers, Patch, Product, TargetPoses, Track
from mvhoi.media.frame import Frame
from mvhoi.priors.protocol import SwapJob
from mvhoi.render.protocol import Render
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import LUMA, blur, mix, ramp, resize, times, to_bytes, to_float
from mvhoi.vision.masks import bounds
from mvhoi.vision.shader import Shader

SHADOW = 0.33  # How dark the product is right beside a finger.
MOST_MOMENTS = 5
OUTLINE_BLUR = 0.65
LENS = 0.75  # Of the measured blur. Cameras sharpen print, and encoding will soften it again.
PHOTO_BLUR = 0.9  # In a photo's own pixels, resampling included.


def _streak(step: Array) -> Array:
    """The kernel that smears a picture along a step in pixels."""
    reach = int(np.abs(step).max() / 2) + 1
    x, y = (np.outer(step, np.linspace(-0.5, 0.5, 8 * reach)) + reach)[:, :, None]
    cells = np.arange(2 * reach + 1)
    kernel = np.maximum(1 - np.abs(y - cells), 0).T @ np.maximum(1 - np.abs(x - cells), 0)
    return (kernel / kernel.sum()).astype(np.float32)


def _lacks_colour(picture: Array) -> bool:
    return bool(np.ptp(picture[::4, ::4], axis=-1).max() < 2.5 / 255)


class Compositor:
    def __init__(self, track: Track, product: Product, target: TargetPoses) -> None:
        self._track, self._poses, self._shader = track, target.poses, Shader(product, see_through=True)
        self._photo_scale = product.views.scale.max()
        self._extremes = product.vertices[:: max(1, len(product.vertices) // 2000)]

    def _motion(self, index: int) -> tuple[Array, Array]:
        """The product's shift in pixels and its turn while the shutter is open."""
        seen, poses = self._track.seen, self._poses
        near = [i for i in (index - 1, index + 1) if 0 <= i < len(seen) and seen[i]]
        # A jump of its own size is a cut, not motion.
        near = [i for i in near if np.abs(poses.centre[i] - poses.centre[index]).max() < poses.scale[index]]
        first, last = min([index, *near]), max([index, *near])
        share = self._track.look.shutter[index] / max(last - first, 1)
        turn = Rotation.from_matrix(poses.rotation[last] @ poses.rotation[first].T).as_rotvec()
        return (poses.centre[last] - poses.centre[first]) * share, turn * share * (np.linalg.norm(turn) < 1.2)

    def _box(self, frame: Frame, hole: Array, margin: float) -> Box:
        centre, size = bounds(hole > 0)
        old = self._track.window(frame.index).from_crop(centre + np.outer((-0.5, 0.5), size + 4))
        new = self._poses[frame.index].project(self._extremes)[0, :, :2]
        points = np.vstack([old, new.min(0) - margin, new.max(0) + margin])
        low = np.clip(np.floor(points.min(0)), 0, np.array(frame.size) - 1)
        return Box(*low, *(np.clip(np.ceil(points.max(0)), low + 1, frame.size) - low))

    def _product(self, index: int, box: Box, shift: Array, turn: Array) -> Array:
        """Premultiplied RGBA, with the lens's blur and the motion's."""
        pose, look = self._poses[index], self._track.look
        moments = int(np.clip(np.linalg.norm(turn) * pose.scale[0] / max(1.5, 2 * look.blur[index]), 1, MOST_MOMENTS))
        turns = Rotation.from_rotvec(np.outer((np.arange(moments) + 0.5) / moments - 0.5, turn)).as_matrix()
        samples = 2 if pose.scale[0] < 350 else 1  # At that size the lens's blur hides the steps.
        drawn = [
            self._shader.draw(replace(pose, rotation=one @ pose.rotation), box, look.light[index], samples)
            for one in turns
        ]
        # The photos bring a blur of their own, which counts towards the lens's.
        missing = max((LENS * look.blur[index]) ** 2 - (PHOTO_BLUR * pose.scale[0] / self._photo_scale) ** 2, 0) ** 0.5
        sharp = np.mean(drawn, 0)
        layer = blur(sharp, max(missing, 0.3 if samples > 1 else 0.6))
        if missing < OUTLINE_BLUR:  # The outline has no such blur, and would show its steps.
            soft = blur(sharp, OUTLINE_BLUR)
            layer = mix(layer, soft, ramp(soft[..., 3], 1, 0.9))
        return cv2.filter2D(layer, -1, _streak(shift)) if np.abs(shift).max() > 1 else layer

    def _shadow(self, index: int, layers: Layers) -> Array:
        """(WINDOW / 4, WINDOW / 4): how much light the hand keeps from the product."""
        size = WINDOW // 4
        reach = 0.06 * self._track.poses.scale[index] * size / self._track.window(index).width
        light = self._track.look.light[index]
        away = np.array([-light[0], light[1] + 0.05]) / (np.linalg.norm(light[:2]) + 0.1) * reach
        cast = cv2.warpAffine(resize(to_float(layers.front), size), np.c_[np.eye(2), away], (size, size))
        return SHADOW * (blur(cast, reach) + 0.3 * blur(cast, 2.5 * reach))

    def render(self, frame: Frame) -> Patch:
        index, look = frame.index, self._track.look
        layers, window = self._track.layers[index], self._track.window(index)
        shift, turn = self._motion(index)
        box = self._box(
            frame, layers.hole, 3 + 3 * look.blur[index] + np.abs(shift).max() + 0.1 * self._poses.scale[index]
        )
        size = int(box.width), int(box.height)
        hole, front = (to_float(recrop(layer, window, box, size, outside=0)) for layer in (layers.hole, layers.front))
        before = frame.read(box, size)
        empty = mix(before, to_float(recrop(layers.fill, window, box, size, cubic=True)), hole)

        layer = self._product(index, box, shift, turn)
        alpha, ink = layer[..., 3] * (layer[..., 3] > 1e-3), np.ascontiguousarray(layer[..., :3])
        ink = times(ink, 1 - recrop(self._shadow(index, layers), window, box, size, outside=0))
        # Without a hand, this may be a grey thing on a grey set, filmed in colour.
        if _lacks_colour(before) and self._track.grip.any() and _lacks_colour(frame.read(frame.whole, 256)):
            ink = cv2.transform(ink, np.tile(LUMA, (3, 1)))
        toned = cv2.transform(
            cv2.merge([*cv2.split(ink), alpha]),
            np.c_[np.diag(look.white[index] - look.black[index]), look.black[index]],
        )
        shown = alpha * (1 - front)
        after = times(empty, 1 - shown) + times(toned, (1 - front) * (alpha > 0))
        grain = np.random.default_rng(index).standard_normal(shown.shape, np.float32) * look.grain[index]
        after += times(np.ones_like(after), grain * np.maximum(shown, 0.5 * hole))
        alone = to_bytes(cv2.merge([*cv2.split(times(toned, 1 / np.maximum(alpha, 1e-3))), shown]))
        return Patch(box, before, np.clip(after, 0, 1), 1 - (1 - hole) * (1 - shown), alone)


class CompositeRenderer:
    """The renderer that needs no network: it draws the product from its photos' own pixels."""

    def open(self, job: SwapJob, target: TargetPoses) -> AbstractContextManager[Render]:
        return nullcontext(Compositor(job.track, job.product, target).render)
