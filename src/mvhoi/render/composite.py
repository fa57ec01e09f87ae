"""Alpha compositing, back to front: the clean plate, the product as this camera would see it, and its occluders."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.types import (
    DEEPEST,
    NO_SHADOW,
    SHADOW_STEP,
    WINDOW,
    Y_UP,
    Array,
    Box,
    Layers,
    Patch,
    Poses,
    Product,
    TargetPoses,
    Track,
)
from mvhoi.media.frame import Frame
from mvhoi.priors.protocol import SwapJob
from mvhoi.render import shadows
from mvhoi.render.hands import SIDE, HandMotion
from mvhoi.render.optics import LENS_SHARE, Exposure
from mvhoi.render.protocol import Render
from mvhoi.render.shadows import Shadows, Table
from mvhoi.render.surroundings import refracted, room_in
from mvhoi.vision.crops import recrop
from mvhoi.vision.depth_test import dividing, in_front_of
from mvhoi.vision.edges import matted
from mvhoi.vision.image import LUMA, blur, mix, ramp, resize, sample, times, to_bytes, to_float
from mvhoi.vision.masks import bounds, grow
from mvhoi.vision.raster import depth_span
from mvhoi.vision.shader import Shader
from mvhoi.vision.shading import developed, lit

# The box that is edited
BOUNDING_VERTICES = 2000  # About as many are projected to find it.
PADDING = 4  # Pixels of a mask, added to its width and height.
PIXEL_MARGIN, SIZE_MARGIN = 3, 0.1  # Round the product: pixels, and product units.

# Shadows
SQUARE = 2.2  # The side of the square in which they fall, over the product's longer one.
LIFTED, LIFTED_FOR = (1.2, 0.2), (40, 15)  # Product units, and frames, from its rest, within which the table is known.
RECAST = 0.04  # The sigma, in sides of that square, that takes the shape out of the old shadow.
FAINTEST = 0.01

# Hands
MATTED_FROM = 1.3  # Pixels of the frame to one of the window, from which their edges are matted again.
LEAST_SOFT = 0.5  # The sigma, in pixels, of their edge on the product. A soft lens adds to it.
MATTING_RADIUS, GHOST = 1.5, 2.5  # Pixels of the window: of that matting, and of the rim that a moved hand leaves.

# Camera response
MONOCHROME = 2.5 / 255  # The largest spread between a pixel's channels in black-and-white footage.
MONOCHROME_STRIDE, MONOCHROME_SIDE = 4, 256  # Pixels: between those tested, and of the whole frame when it is.
PLATE_NOISE = 0.5  # The share of the camera's noise that is added to the clean plate.
LEAST_ALPHA = 1e-3  # Under this, a pixel is not the product's.


def _is_monochrome(picture: Array) -> bool:
    return bool(np.ptp(picture[::MONOCHROME_STRIDE, ::MONOCHROME_STRIDE], axis=-1).max() < MONOCHROME)


def _old_shadow(layers: Layers, window: Box, box: Box, size: int | tuple[int, int]) -> Array:
    """The log of its gain on each channel."""
    return recrop((layers.shadow.astype(np.float32) - NO_SHADOW) * SHADOW_STEP, window, box, size, outside=0)


@dataclass(frozen=True, eq=False)
class _Around:
    """Maps of a square round the product."""

    square: Box
    gain: Array  # of the plate, in the product's shadow
    open_to: Array  # the shares of the key and of the ambient that reach the product
    room: Array


class Compositor:
    def __init__(self, track: Track, product: Product, target: TargetPoses) -> None:
        self._track, self._poses, self._shader = track, target.poses, Shader(product, see_through=True)
        self._target, self._mesh = target, (product.vertices, product.faces)
        self._photo_scale, self._thickness = product.views.scale.max(), product.extent.min()
        self._resting = np.flatnonzero(track.seen & track.support.any(1))
        self._bounding_vertices = product.vertices[:: max(1, len(product.vertices) // BOUNDING_VERTICES)]

    def _outline(self, index: int) -> Array:
        """(2, 2): the corners of the product's box in the frame."""
        points = self._poses[index].project(self._bounding_vertices)[0, :, :2]
        return np.array([points.min(0), points.max(0)])

    def _box(self, frame: Frame, changed: Array, around: _Around, product: Array) -> Box:
        """The part of the frame that holds the product's corners, its shadow, and what is changed in the window."""
        points = [product]
        for box, mask in (self._track.window(frame.index), changed), (around.square, around.gain < 1):
            centre, size = bounds(mask)
            points += [box.from_crop(centre + np.outer((-0.5, 0.5), size + PADDING), len(mask))] * bool(mask.any())
        low = np.clip(np.floor(np.vstack(points).min(0)), 0, np.array(frame.size) - 1)
        return Box(*low, *(np.clip(np.ceil(np.vstack(points).max(0)), low + 1, frame.size) - low))

    def _table(self, index: int) -> Table | None:
        """Once the product is lifted, the table is taken to stay where the picture last had it."""
        if not len(self._resting):
            return None
        rest, poses = self._resting[np.abs(self._resting - index).argmin()], self._poses
        normal = self._track.poses.rotation[rest] @ self._track.support[rest]
        step = (poses.centre[index] - poses.centre[rest]) * Y_UP / poses.scale[rest]
        sure = float(ramp(float(np.linalg.norm(step)), *LIFTED) * ramp(abs(index - rest), *LIFTED_FOR))
        return Table(normal, max(step @ normal[:2], 0) / max(normal[:2] @ normal[:2], 0.3), sure) if sure else None

    def _surroundings(self, frame: Frame, layers: Layers, middle: Array, covered: Array, outline: Array) -> _Around:
        index, track, side = frame.index, self._track, shadows.SIDE
        square, window = (
            Box.square(outline.mean(0), max(SQUARE * np.ptp(outline, axis=0).max(), 8)),
            track.window(index),
        )
        plate, _, hands, z = self._scene(index, layers, frame.read(square, side), square, None)
        silhouette = recrop(covered.astype(np.float32), window, square, side, outside=0)
        front = hands * in_front_of(z, recrop(middle, window, square, side))
        metres = track.metres * self._poses.scale[index] / track.poses.scale[index]
        cast = Shadows(self._poses[index].in_crop(square, side), metres, 2 * track.look.light[index])
        gain = 1 - (hands - front) * (1 - cast.gain(cast.on_hands(silhouette)))
        table = self._table(index)
        if table:
            gain *= 1 - (1 - hands) * (1 - cast.gain(cast.on_table(self._bounding_vertices, table)))
        # How far off any other backdrop is, only the old shadow tells. The new one falls there too, without a shape.
        old = blur(_old_shadow(layers, window, square, side).mean(-1), RECAST * side)
        gain *= np.exp(old * (1 - hands) * (1 - (table.sure if table else 0)) * shadows.rim())
        return _Around(
            square, np.minimum(gain + FAINTEST, 1), cast.on_product(front), room_in(plate, track.look.white[index])
        )

    def _product(self, index: int, box: Box, exposure: Exposure, around: _Around) -> Array:
        """Premultiplied linear RGBA."""
        open_to = recrop(around.open_to, around.square, box, (int(box.width), int(box.height)))

        def draw(pose: Poses, samples: int) -> Array:
            return lit(
                self._shader.g_buffer(pose, box, samples), 2 * self._track.look.light[index], open_to, around.room
            )

        return exposure.of_drawing(draw, self._photo_scale)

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
        unshaded = before * cv2.exp(-_old_shadow(layers, window, box, size))
        plate = mix(unshaded, to_float(recrop(layers.fill, window, box, size, cubic=True)), hole)
        z, others, zoom = (
            DEEPEST * (2 * z - 1),
            np.where(front > hand + 0.02, front, 0),
            window.width / WINDOW * size[0] / box.width,
        )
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

    def _in_black_and_white(self, frame: Frame, before: Array) -> bool:
        # Skin shows that the footage lacks colour. Without a hand, this may be a grey scene that was filmed in colour.
        has_hand = self._track.grip.any()
        return bool(has_hand and _is_monochrome(before) and _is_monochrome(frame.read(frame.whole, MONOCHROME_SIDE)))

    def render(self, frame: Frame) -> Patch:
        index, look = frame.index, self._track.look
        layers, window = self._track.layers[index], self._track.window(index)
        exposure, outline = Exposure.of(self._track, self._poses, index), self._outline(index)
        middle, covered = self._middle(index)
        around = self._surroundings(frame, layers, middle, covered, outline)
        shows = np.maximum(resize(to_float(layers.front), SIDE), ~covered)
        motion = HandMotion.of(self._track, self._target.hands, index, shows) if self._target.hands else None
        changed = (layers.hole > 0) | (resize(layers.shadow, WINDOW) != NO_SHADOW).any(-1)
        if motion:
            reach = np.abs(motion.field[..., :2]).max() * SIDE / window.width + 2
            moved = grow(resize(layers.whole_hand, SIDE) > 0, reach) & (motion.moving() > 0)
            changed |= resize(moved.astype(np.float32), WINDOW) > 0
        margin = PIXEL_MARGIN + exposure.spread + SIZE_MARGIN * self._poses.scale[index]
        box = self._box(frame, changed, around, outline + np.array([[-margin], [margin]]))
        size = int(box.width), int(box.height)
        before = frame.read(box, size)
        plate, hole, occluders, z = self._scene(index, layers, before, box, motion)
        front = occluders * in_front_of(z, recrop(middle, window, box, size))
        front = blur(front, max((LENS_SHARE * exposure.lens) ** 2 - (window.width / WINDOW) ** 2, LEAST_SOFT**2) ** 0.5)
        plate = times(plate, 1 - recrop(1 - around.gain, around.square, box, size, outside=0))

        colour, alpha = developed(self._product(index, box, exposure, around), look.white[index], look.black[index])
        if self._in_black_and_white(frame, before):
            colour = cv2.transform(colour, np.tile(LUMA, (3, 1)))
        if self._shader.is_clear:
            surface = self._shader.g_buffer(exposure.pose, box, 1)
            glass = blur(surface.finish[..., 2], 0.7) * (1 - front)
            plate = mix(plate, refracted(plate, surface, self._thickness * exposure.pose.scale[0]), glass)
            hole = np.maximum(hole, glass)

        # The occluders are already in the plate, so they hold the product out and are not drawn again.
        visible = alpha * (alpha > LEAST_ALPHA) * (1 - front)
        noise = np.random.default_rng(index).standard_normal(visible.shape, np.float32) * look.grain[index]
        after = mix(plate, colour, visible) + times(
            np.ones_like(plate), noise * np.maximum(visible, PLATE_NOISE * hole)
        )
        straight = to_bytes(cv2.merge([*cv2.split(times(colour, alpha > LEAST_ALPHA)), visible]))
        return Patch(box, before, np.clip(after, 0, 1), 1 - (1 - hole) * (1 - visible), straight)


class CompositeRenderer:
    """The default renderer, which draws the product from its photos' own pixels."""

    def open(self, job: SwapJob, target: TargetPoses) -> AbstractContextManager[Render]:
        return nullcontext(Compositor(job.track, job.product, target).render)
