"""Alpha compositing, back to front: the clean plate, the product as this camera would see it, and its occluders."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import DEEPEST, WINDOW, Array, Box, Layers, Patch, Product, TargetPoses, Track
from mvhoi.media.frame import Frame
from mvhoi.priors.protocol import SwapJob
from mvhoi.render.hands import SIDE, HandMotion
from mvhoi.render.protocol import Render
from mvhoi.vision.crops import recrop
from mvhoi.vision.depth_test import dividing, in_front_of
from mvhoi.vision.edges import matted
from mvhoi.vision.image import LUMA, blur, mix, ramp, resize, sample, times, to_bytes, to_float
from mvhoi.vision.masks import bounds, grow
from mvhoi.vision.raster import depth_span
from mvhoi.vision.shader import Shader

# The box that is edited
BOUNDING_VERTICES = 2000  # About as many are projected to find it.
HOLE_PADDING = 4  # Pixels of the window, added to the hole's width and height.
PIXEL_MARGIN, BLUR_MARGIN, SIZE_MARGIN = 3, 3, 0.1  # Round the product: pixels, sigmas of lens blur, and product units.

# Motion blur. Translation is a convolution, and rotation is a mean over moments of the exposure.
LARGEST_ROTATION = 1.2  # Radians between a frame's neighbours. More is taken for a jump, and is not blurred.
MOST_MOMENTS = 5
MOMENT_PIXELS, MOMENT_SIGMAS = 1.5, 2  # The surface's motion per moment: pixels or sigmas of lens blur, the larger.
LEAST_STREAK = 1  # Pixels of translation, up to which there is no convolution.
STREAK_SAMPLES = 8  # Along the kernel's line, per pixel of its radius.

# Lens blur and antialiasing. Blurs are sigmas in pixels.
LENS_SHARE = 0.75  # Of the measured blur. Cameras sharpen texture, and encoding will soften it again.
PHOTO_BLUR = 0.9  # In a photo's own pixels, resampling included.
SUPERSAMPLED_SCALE = 350  # Pixels per product unit. Above it, the lens's blur hides aliasing without supersampling.
LEAST_BLUR, LEAST_SUPERSAMPLED_BLUR = 0.6, 0.3
SILHOUETTE_BLUR = 0.65  # The least at the silhouette, which the photos' own blur does not antialias.
SILHOUETTE_ALPHA = 1, 0.9  # The alphas over which that fades in.

# The contact shadow is the occluders' mask, blurred and shifted away from the light.
SHADOW = 0.33  # The share of light that its core takes.
SHADOW_REACH = 0.06  # Its sigma and its greatest shift, in the old object's units.
PENUMBRA, PENUMBRA_REACH = 0.3, 2.5  # A second, wider blur's strength and sigma, over the core's.
LIGHT_FROM_ABOVE = 0.05  # Added to the light's y, so that a frontal light casts the shadow downwards.
WEAK_LIGHT = 0.1  # Added to the light's sideways strength, so that a weak one shifts the shadow less.

# Hands
MATTED_FROM = 1.3  # Pixels of the frame to one of the window, from which their edges are matted again.
MATTING_RADIUS, GHOST = 1.5, 2.5  # Pixels of the window: of that matting, and of the rim that a moved hand leaves.

# Camera response
MONOCHROME = 2.5 / 255  # The largest spread between a pixel's channels in black-and-white footage.
MONOCHROME_STRIDE, MONOCHROME_SIDE = 4, 256  # Pixels: between those tested, and of the whole frame when it is.
PLATE_NOISE = 0.5  # The share of the camera's noise that is added to the clean plate.
LEAST_ALPHA = 1e-3  # Under this, a pixel is not the product's.


def _motion_blur_kernel(shift: Array) -> Array:
    """An antialiased line along a shift in pixels."""
    radius = int(np.abs(shift).max() / 2) + 1
    x, y = (np.outer(shift, np.linspace(-0.5, 0.5, STREAK_SAMPLES * radius)) + radius)[:, :, None]
    cells = np.arange(2 * radius + 1)
    kernel = np.maximum(1 - np.abs(y - cells), 0).T @ np.maximum(1 - np.abs(x - cells), 0)
    return (kernel / kernel.sum()).astype(np.float32)


def _is_monochrome(picture: Array) -> bool:
    return bool(np.ptp(picture[::MONOCHROME_STRIDE, ::MONOCHROME_STRIDE], axis=-1).max() < MONOCHROME)


class Compositor:
    def __init__(self, track: Track, product: Product, target: TargetPoses) -> None:
        self._track, self._poses, self._shader = track, target.poses, Shader(product, see_through=True)
        self._target, self._mesh = target, (product.vertices, product.faces)
        self._photo_scale = product.views.scale.max()
        self._bounding_vertices = product.vertices[:: max(1, len(product.vertices) // BOUNDING_VERTICES)]

    def _motion(self, index: int) -> tuple[Array, Array]:
        """The product's shift in pixels and its rotation vector while the shutter is open."""
        seen, poses = self._track.seen, self._poses
        near = [i for i in (index - 1, index + 1) if 0 <= i < len(seen) and seen[i]]
        # A jump of half the product's length is a cut, not motion.
        near = [i for i in near if np.abs(poses.centre[i] - poses.centre[index]).max() < poses.scale[index]]
        first, last = min([index, *near]), max([index, *near])
        exposure = self._track.look.shutter[index] / max(last - first, 1)
        rotvec = Rotation.from_matrix(poses.rotation[last] @ poses.rotation[first].T).as_rotvec()
        shift = poses.centre[last] - poses.centre[first]
        return shift * exposure, rotvec * exposure * (np.linalg.norm(rotvec) < LARGEST_ROTATION)

    def _box(self, frame: Frame, changed: Array, shift: Array) -> Box:
        """The part of the frame that holds the blurred product, and what else is changed in the window."""
        index, (centre, size) = frame.index, bounds(changed)
        lens, scale = self._track.look.blur[index], self._poses.scale[index]
        margin = PIXEL_MARGIN + BLUR_MARGIN * lens + np.abs(shift).max() + SIZE_MARGIN * scale
        old = self._track.window(index).from_crop(centre + np.outer((-0.5, 0.5), size + HOLE_PADDING))
        new = self._poses[index].project(self._bounding_vertices)[0, :, :2]
        points = np.vstack([old, new.min(0) - margin, new.max(0) + margin])
        low = np.clip(np.floor(points.min(0)), 0, np.array(frame.size) - 1)
        return Box(*low, *(np.clip(np.ceil(points.max(0)), low + 1, frame.size) - low))

    def _product(self, index: int, box: Box, shift: Array, rotvec: Array) -> Array:
        """Premultiplied RGBA, with lens blur and motion blur."""
        pose, light, lens = self._poses[index], self._track.look.light[index], self._track.look.blur[index]
        travel = np.linalg.norm(rotvec) * pose.scale[0]
        moments = int(np.clip(travel / max(MOMENT_PIXELS, MOMENT_SIGMAS * lens), 1, MOST_MOMENTS))
        rotations = Rotation.from_rotvec(np.outer((np.arange(moments) + 0.5) / moments - 0.5, rotvec)).as_matrix()
        samples = 2 if pose.scale[0] < SUPERSAMPLED_SCALE else 1
        poses = [replace(pose, rotation=rotation @ pose.rotation) for rotation in rotations]
        sharp = np.mean([self._shader.draw(one, box, light, samples) for one in poses], 0)
        # The photos bring a blur of their own, and the variances add.
        missing = max((LENS_SHARE * lens) ** 2 - (PHOTO_BLUR * pose.scale[0] / self._photo_scale) ** 2, 0) ** 0.5
        layer = blur(sharp, max(missing, LEAST_SUPERSAMPLED_BLUR if samples > 1 else LEAST_BLUR))
        if missing < SILHOUETTE_BLUR:
            soft = blur(sharp, SILHOUETTE_BLUR)
            layer = mix(layer, soft, ramp(soft[..., 3], *SILHOUETTE_ALPHA))
        return cv2.filter2D(layer, -1, _motion_blur_kernel(shift)) if np.abs(shift).max() > LEAST_STREAK else layer

    def _contact_shadow(self, index: int, front: Array) -> Array:
        """The share of light that the occluders keep from the product."""
        reach, size = SHADOW_REACH * self._track.poses.scale[index], front.shape[::-1]
        step, light = max(reach / 2, 1), self._track.look.light[index]
        small, reach = resize(front, (int(size[0] / step) + 1, int(size[1] / step) + 1)), reach / step
        away = np.array([-light[0], light[1] + LIGHT_FROM_ABOVE]) / (np.linalg.norm(light[:2]) + WEAK_LIGHT) * reach
        cast = cv2.warpAffine(small, np.c_[np.eye(2), away], small.shape[::-1])
        return resize(SHADOW * (blur(cast, reach) + PENUMBRA * blur(cast, PENUMBRA_REACH * reach)), size)

    def _middle(self, index: int) -> tuple[Array, Array]:
        """(SIDE, SIDE) in the window: the z that divides the product, in the old object's units, and its mask."""
        pose = self._poses[index].in_crop(self._track.window(index), SIDE)
        front, back, covered = depth_span(*self._mesh, pose, (SIDE, SIDE))
        middle = dividing(front, back) * self._poses.scale[index] / self._track.poses.scale[index]
        middle += 0 if self._target.depths is None else self._target.depths[index]
        return middle.clip(-0.9 * DEEPEST, 0.9 * DEEPEST).astype(np.float32), covered

    def _scene(
        self, index: int, layers: Layers, before: Array, box: Box, motion: HandMotion | None
    ) -> tuple[Array, Array, Array, Array]:
        """The scene without the old object, the share of it that is new, and the occluders' alpha and z."""
        window, size = self._track.window(index), before.shape[1::-1]
        planes = cv2.merge([layers.hole, layers.whole_hand, layers.front, layers.nearness])
        hole, hand, front, z = cv2.split(to_float(recrop(planes, window, box, size, outside=0)))
        plate = mix(before, to_float(recrop(layers.fill, window, box, size, cubic=True)), hole)
        z, others, zoom = DEEPEST * (2 * z - 1), np.where(front > hand + 0.02, front, 0), window.width / WINDOW
        if zoom > MATTED_FROM:
            hand = matted(hand, plate, round(MATTING_RADIUS * zoom))
        if motion is None:
            return plate, hole, np.maximum(hand, others), z
        places, nearer, moving = motion.within(box)
        vacated = blur(grow(hand > 0.1, GHOST * zoom), max(zoom, 0.7)) * moving * (1 - others)
        behind = mix(plate, to_float(recrop(layers.backdrop, window, box, size)), vacated)
        hand, z = sample(hand, places), np.where(others > 0, z, sample(z, places) + nearer)
        moved = hand * (moving > 0) * (1 - others)
        plate = mix(behind, sample(plate, places, cubic=True), moved)
        return plate, np.maximum.reduce([hole, vacated, moved]), np.maximum(hand, others), z

    def _graded(self, frame: Frame, before: Array, colour: Array, alpha: Array) -> Array:
        """Premultiplied colour, mapped to the footage's black and white levels. It is grey if the footage is."""
        # Skin shows that the footage lacks colour. Without a hand, this may be a grey scene that was filmed in colour.
        has_hand = self._track.grip.any()
        if has_hand and _is_monochrome(before) and _is_monochrome(frame.read(frame.whole, MONOCHROME_SIDE)):
            colour = cv2.transform(colour, np.tile(LUMA, (3, 1)))
        white, black = self._track.look.white[frame.index], self._track.look.black[frame.index]
        return cv2.transform(cv2.merge([*cv2.split(colour), alpha]), np.c_[np.diag(white - black), black])

    def render(self, frame: Frame) -> Patch:
        index = frame.index
        layers, window = self._track.layers[index], self._track.window(index)
        shift, rotvec = self._motion(index)
        middle, covered = self._middle(index)
        shows = np.maximum(resize(to_float(layers.front), SIDE), ~covered)
        motion = HandMotion.of(self._track, self._target.hands, index, shows) if self._target.hands else None
        changed = layers.hole > 0
        if motion:
            reach = np.abs(motion.field[..., :2]).max() * SIDE / window.width + 2
            moved = grow(resize(layers.whole_hand, SIDE) > 0, reach) & (motion.moving() > 0)
            changed |= resize(moved.astype(np.float32), WINDOW) > 0
        box = self._box(frame, changed, shift)
        size = int(box.width), int(box.height)
        before = frame.read(box, size)
        plate, hole, occluders, z = self._scene(index, layers, before, box, motion)
        front = occluders * in_front_of(z, recrop(middle, window, box, size))

        layer = self._product(index, box, shift, rotvec)
        alpha, colour = layer[..., 3] * (layer[..., 3] > LEAST_ALPHA), np.ascontiguousarray(layer[..., :3])
        shadow = self._contact_shadow(index, front)
        colour = self._graded(frame, before, times(colour, 1 - shadow), alpha)

        # The occluders are already in the plate, so they hold the product out and are not drawn again.
        visible = alpha * (1 - front)
        after = times(plate, 1 - visible) + times(colour, (1 - front) * (alpha > 0))
        noise = np.random.default_rng(index).standard_normal(visible.shape, np.float32) * self._track.look.grain[index]
        after += times(np.ones_like(after), noise * np.maximum(visible, PLATE_NOISE * hole))
        straight = to_bytes(cv2.merge([*cv2.split(times(colour, 1 / np.maximum(alpha, LEAST_ALPHA))), visible]))
        return Patch(box, before, np.clip(after, 0, 1), 1 - (1 - hole) * (1 - visible), straight)


class CompositeRenderer:
    """The renderer that needs no network: it draws the product from its photos' own pixels."""

    def open(self, job: SwapJob, target: TargetPoses) -> AbstractContextManager[Render]:
        return nullcontext(Compositor(job.track, job.product, target).render)
