"""Alpha compositing, back to front: the clean plate, the product as this camera would see it, and its occluders."""

from contextlib import AbstractContextManager, nullcontext

import cv2
import numpy as np

from mvhoi.core.types import DEEPEST, NO_SHADOW, WINDOW, Array, Box, Layers, Patch, Poses, Product, TargetPoses, Track
from mvhoi.media.frame import Frame
from mvhoi.priors.protocol import SwapJob
from mvhoi.render import shadows
from mvhoi.render.cleared import Cleared
from mvhoi.render.hands import SIDE, HandMotion
from mvhoi.render.optics import LENS_SHARE, Exposure
from mvhoi.render.protocol import Render
from mvhoi.render.retouch import Retouch
from mvhoi.render.shadows import Shadows, Table
from mvhoi.render.surroundings import Surroundings, refracted
from mvhoi.vision.crops import recrop
from mvhoi.vision.depth_test import dividing
from mvhoi.vision.image import LUMA, blur, mix, resize, times, to_bytes, to_float
from mvhoi.vision.masks import bounds, grow
from mvhoi.vision.raster import depth_span
from mvhoi.vision.shader import Shader
from mvhoi.vision.shading import developed, lit

# The box that is edited
BOUNDING_VERTICES = 2000  # About as many are projected to find it.
PADDING = 4  # Pixels of a mask, added to its width and height.
PIXEL_MARGIN, SIZE_MARGIN = 3, 0.1  # Round the product: pixels, and product units.

SQUARE = 2.2  # The side of the square in which shadows fall, over the product's longer one.

# Camera response
MONOCHROME = 2.5 / 255  # The largest spread between a pixel's channels in black-and-white footage.
MONOCHROME_STRIDE, MONOCHROME_SIDE = 4, 256  # Pixels: between those tested, and of the whole frame when it is.
LEAST_SOFT = 0.5  # The sigma, in pixels, of a hand's edge on the product. A soft lens adds to it.
PLATE_NOISE = 0.5  # The share of the camera's noise that is added to the clean plate.
LEAST_ALPHA = 1e-3  # Under this, a pixel is not the product's.


def _is_monochrome(picture: Array) -> bool:
    return bool(np.ptp(picture[::MONOCHROME_STRIDE, ::MONOCHROME_STRIDE], axis=-1).max() < MONOCHROME)


class Compositor:
    def __init__(
        self,
        track: Track,
        product: Product,
        target: TargetPoses,
        retouch: Retouch | None = None,
        shades_hands: bool = True,
    ) -> None:
        self._track, self._poses, self._retouch = track, target.poses, retouch or Retouch()
        self._shader = Shader(self._retouch.polished(product), see_through=True)
        # The user's matte and paint-out are of the hands as they were filmed.
        self._hands = None if self._retouch.matte or self._retouch.fills_window else target.hands
        self._target, self._mesh = target, (product.vertices, product.faces)
        self._photo_scale, self._thickness = product.views.scale.max(), product.extent.min()
        self._shades_hands = shades_hands
        self._bounding_vertices = product.vertices[:: max(1, len(product.vertices) // BOUNDING_VERTICES)]

    def _outline(self, index: int) -> Array:
        """(2, 2): the corners of the product's box in the frame."""
        points = self._poses[index].project(self._bounding_vertices)[0, :, :2]
        return np.array([points.min(0), points.max(0)])

    def _box(self, frame: Frame, changed: Array, around: Surroundings, product: Array) -> Box:
        """The part of the frame that holds the product's corners, its shadow, and what is changed in the window."""
        points = [product]
        for box, mask in (self._track.window(frame.index), changed), (around.square, around.gain < 1):
            centre, size = bounds(mask)
            points += [box.from_crop(centre + np.outer((-0.5, 0.5), size + PADDING), len(mask))] * bool(mask.any())
        low = np.clip(np.floor(np.vstack(points).min(0)), 0, np.array(frame.size) - 1)
        return Box(*low, *(np.clip(np.ceil(np.vstack(points).max(0)), low + 1, frame.size) - low))

    def _cleared(
        self, index: int, layers: Layers, before: Array, box: Box, motion: HandMotion | None = None
    ) -> Cleared:
        window = self._track.window(index)
        return self._retouch.scene(Cleared.of(layers, window, before, box, motion), before, index, window, box)

    def _surroundings(
        self, frame: Frame, layers: Layers, middle: Array, covered: Array, outline: Array
    ) -> Surroundings:
        index, track, side = frame.index, self._track, shadows.SIDE
        window = track.window(index)
        square = Box.square(outline.mean(0), max(SQUARE * np.ptp(outline, axis=0).max(), 8))
        scene = self._cleared(index, layers, frame.read(square, side), square)
        divide, silhouette = (
            recrop(middle, window, square, side),
            recrop(np.float32(1) * covered, window, square, side, 0),
        )
        metres = track.metres * self._poses.scale[index] / track.poses.scale[index]
        cast = Shadows(
            self._bounding_vertices,
            self._poses[index].in_crop(square, side),
            metres,
            self._key(index),
            self._shades_hands,
        )
        table = Table.under(track, self._poses, index)
        around = Surroundings.of(square, scene, divide, silhouette, cast, table, track.look.white[index])
        return around.deepened(self._retouch.edits.shadow)

    def _key(self, index: int) -> Array:
        """Towards the key light, as long as its share of the light."""
        return 2 * self._track.look.light[index]

    def _product(self, index: int, box: Box, exposure: Exposure, around: Surroundings) -> Array:
        """Premultiplied linear RGBA."""
        open_to = recrop(around.open_to, around.square, box, (int(box.width), int(box.height)))

        def draw(pose: Poses, samples: int) -> Array:
            return lit(self._shader.g_buffer(pose, box, samples), self._key(index), open_to, around.room)

        return self._retouch.graded(exposure.of_drawing(draw, self._photo_scale))

    def _middle(self, index: int) -> tuple[Array, Array]:
        """(SIDE, SIDE) in the window: the z that divides the product, in the old object's units, and its mask."""
        pose = self._poses[index].in_crop(self._track.window(index), SIDE)
        front, back, covered = depth_span(*self._mesh, pose, (SIDE, SIDE))
        middle = dividing(front, back) * self._poses.scale[index] / self._track.poses.scale[index]
        middle += 0 if self._target.depths is None else self._target.depths[index]
        return middle.clip(-0.9 * DEEPEST, 0.9 * DEEPEST).astype(np.float32), covered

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
        motion = HandMotion.of(self._track, self._hands, index, shows) if self._hands else None
        shaded = ~cv2.inRange(layers.shadow, (NO_SHADOW,) * 3, (NO_SHADOW,) * 3)
        changed = (layers.hole > 0) | (resize(shaded, WINDOW) > 0) | self._retouch.fills_window
        if motion:
            reach = np.abs(motion.field[..., :2]).max() * SIDE / window.width + 2
            moved = grow(resize(layers.whole_hand, SIDE) > 0, reach) & (motion.moving() > 0)
            changed |= resize(moved.astype(np.float32), WINDOW) > 0
        margin = PIXEL_MARGIN + exposure.spread + SIZE_MARGIN * self._poses.scale[index]
        box = self._box(frame, changed, around, outline + np.array([[-margin], [margin]]))
        size = int(box.width), int(box.height)
        before = frame.read(box, size)
        scene = self._cleared(index, layers, before, box, motion)
        softness = max((LENS_SHARE * exposure.lens) ** 2 - (window.width / WINDOW) ** 2, LEAST_SOFT**2) ** 0.5
        silhouette = recrop(np.float32(1) * covered, window, box, size, outside=0)
        front, hole = scene.occluders, scene.new
        if not self._retouch.matte:
            front = blur(scene.before(recrop(middle, window, box, size), silhouette), softness)
        plate = times(scene.plate, 1 - recrop(1 - around.gain, around.square, box, size, outside=0))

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
        noise = np.random.default_rng(index).standard_normal(visible.shape, np.float32) * float(look.grain[index])
        plate = (plate + cv2.merge([noise * hole * PLATE_NOISE * (not self._retouch.fills_window)] * 3)).clip(0, 1)
        colour = (colour + cv2.merge([noise] * 3)).clip(0, 1)
        straight = to_bytes(cv2.merge([*cv2.split(times(colour, alpha > LEAST_ALPHA)), visible]))
        return Patch(box, before, mix(plate, colour, visible), 1 - (1 - hole) * (1 - visible), straight, plate, front)


class CompositeRenderer:
    """The default renderer, which draws the product from its photos' own pixels."""

    def open(self, job: SwapJob, target: TargetPoses) -> AbstractContextManager[Render]:
        return nullcontext(Compositor(job.track, job.product, target, Retouch.open(job.edits, job.clip)).render)
