"""Building the video model's request for a segment, and blending its output back into each frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvhoi.core.types import CUBE, WINDOW, Array, Box, Hands, Patch, Product, Segment, TargetPoses, Track, stretches
from mvhoi.media.frame import Frame
from mvhoi.render.composite import Compositor
from mvhoi.render.retouch import Retouch
from mvhoi.render.wan.blending import colour_matched, with_detail
from mvhoi.render.wan.conditions import hoi_masks, masked_stream, placed
from mvhoi.render.wan.model import Request, WanModel
from mvhoi.render.wan.skeleton import fitted_joints, joints_in
from mvhoi.render.wan.windows import steady_windows
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import blur, mix, ramp, to_bytes, to_float
from mvhoi.vision.masks import bounds, distance_transform, grow

DETAIL = 0.03  # Of the product's half height: print that is finer than this is restored.
# Of 255: the alpha above which a pixel counts as the new product's, or the old object's. Low, to mask soft edges too.
NEW_ALPHA, OLD_ALPHA = 64, 48
HAND_FEATHER = 0.6  # Sigma of the real hand's edge, in generated pixels.
OPAQUE_FROM = 0.8  # The alpha from which the composite underneath no longer shows.


@dataclass(frozen=True, eq=False)
class Draft:
    """A segment before it is generated. All are (T, H, W, ...), without the frames that pad the request."""

    request: Request
    source: Array  # uint8 RGB
    hoi: Array  # bool
    kept: Array  # bool, the real hand's pixels


def _padded(values: Array) -> Array:
    """Wan takes 4k + 1 frames, so the last is repeated."""
    return np.concatenate([values, values[-1:].repeat(-(len(values) - 1) % 4, 0)])


class WanCompositor:
    def __init__(
        self, model: WanModel, track: Track, product: Product, target: TargetPoses, retouch: Retouch | None = None
    ) -> None:
        self._model, self._track, self._poses = model, track, target.poses
        self._hands = (target.hands or track.hands) if model.skeleton else Hands.absent(len(track.seen))
        # The video model draws the new grip itself, so the composite has the hands as they were filmed.
        self._composite = Compositor(track, product, replace(target, hands=None), retouch, shades_hands=False)
        self._height, self._matte = product.extent[1], retouch and retouch.matte
        self.windows = [Box(0, 0, *track.size)] * len(track.seen)
        hull = np.where(CUBE > 0, product.vertices.max(0), product.vertices.min(0))
        for first, last in stretches(track.seen & (not model.options.full_frame)):
            frames = slice(first, last + 1)
            points = np.hstack([track.poses[frames].project(CUBE * track.extent), target.poses[frames].project(hull)])
            corners = np.stack([points.min(1), points.max(1)], 1)[..., :2]
            self.windows[frames] = steady_windows(corners, track.size)

    def _layer(self, index: int, layer: Array) -> Array:
        return recrop(layer, self._track.window(index), self.windows[index], self._model.size, outside=0)

    def _joints(self, index: int) -> Array:
        return joints_in(self.windows[index], self._model.size, *fitted_joints(self._hands, self._track.poses, index))

    def _real(self, index: int) -> tuple[Array, Array]:
        """The occluders and the hands that keep their pixels. A hand with a skeleton is generated instead."""
        layers = self._track.layers[index]
        if self._matte:
            return to_bytes(self._matte.read(index, self._track.window(index), (WINDOW, WINDOW))), layers.hand
        if self._hands.present[index].any():
            return np.where(grow(layers.hand > OLD_ALPHA, 2), 0, layers.front), 0 * layers.hand
        return layers.front, layers.hand

    def _composited(self, frame: Frame, source: Array) -> tuple[Array, Array]:
        """The composite in the frame's window, and where it shows the product."""
        patch, within = self._composite.render(frame), (self.windows[frame.index], self._model.size)
        assert patch.product is not None
        change, product = (
            recrop(it, patch.box, *within, outside=0) for it in (patch.after - patch.before, patch.product)
        )
        return to_bytes(to_float(source) + change), product[..., 3] > NEW_ALPHA

    def draft(self, segment: Segment, frames: Iterable[Frame], references: Array, known: Sequence[Array]) -> Draft:
        """`known` holds the first frames' pictures, where the segment before has generated them."""
        size, rows = self._model.size, []
        for frame, anchor, box in zip(frames, segment.anchors, segment.boxes, strict=True):
            window, hole = self.windows[frame.index], self._track.layers[frame.index].hole
            source, anchor = to_bytes(frame.read(window, size)), placed(anchor, box, window, size)
            old, front, hand = (self._layer(frame.index, it) for it in (hole, *self._real(frame.index)))
            new = anchor[..., 3] > NEW_ALPHA
            kept = ((front > 127) | (hand > 127) & ~grow(new, 1)) & (old < 128)
            # The composite lies underneath, so the mask covers its product too, wherever a free anchor has strayed.
            start, drawn = self._composited(frame, source)
            rows.append((source, anchor, (old > OLD_ALPHA) | new | drawn, kept, start, self._joints(frame.index)))
        sources, anchors, objects, hands, starts, joints = map(np.stack, zip(*rows, strict=True))
        hoi = hoi_masks(objects)
        masks, context = hoi & ~hands, sources.copy()
        for time, picture in enumerate(known):
            masks[time], context[time], starts[time] = False, picture, picture
        anchored = self._model.defaults.anchors and self._model.options.anchors
        stream = masked_stream(context, masks, anchors if anchored else None, joints)
        stream, masks, weights, starts = map(_padded, (stream, masks, segment.weights, starts))
        seed = int(self._model.options.seed) + segment.frames.start
        return Draft(Request(stream, masks, references, weights, starts, seed), context, hoi, hands)

    def finished(self, draft: Draft, generated: Array) -> Array:
        """uint8 (T, H, W, 4): the segment in the footage's colours, and the alpha with which it is blended in."""
        count, feather, pictures = len(draft.source), max(min(self._model.size) / 48, 1.5), []
        matched = colour_matched(generated[:count], draft.source, draft.request.masks[:count])
        for picture, source, hoi, kept in zip(matched, draft.source, draft.hoi, draft.kept, strict=True):
            alpha = ramp(distance_transform(hoi), 0, feather) * (1 - blur(kept, HAND_FEATHER))
            pictures.append(np.dstack([to_bytes(mix(to_float(source), to_float(picture), alpha)), to_bytes(alpha)]))
        return np.stack(pictures)

    def _box(self, frame: Frame, alpha: Array, patch: Patch) -> Box:
        """Whole pixels round both renderers' edits."""
        window, (centre, size) = self.windows[frame.index], bounds(alpha > 0)
        zoom = np.array([window.width, window.height]) / self._model.size
        points = (centre + 0.5 + np.outer((-0.5, 0.5), size + 2)) * zoom + (window.x, window.y)
        corner = np.array([patch.box.x, patch.box.y])
        points = np.vstack([points[: 2 * alpha.any()], corner, corner + np.array(patch.after.shape[1::-1])])
        low, high = np.floor(points.min(0)).clip(0), np.minimum(np.ceil(points.max(0)), frame.size)
        return Box(*low, *(high - low))

    def render(self, frame: Frame, generated: Array) -> Patch:
        """The composite lies underneath, since it has the fingers' edges and the photos' detail at full size."""
        patch, window = self._composite.render(frame), self.windows[frame.index]
        box = self._box(frame, generated[..., 3], patch)
        size = int(box.width), int(box.height)
        before = frame.read(box, size)
        under = before + recrop(patch.after - patch.before, patch.box, box, size, outside=0)
        picture = to_float(recrop(np.ascontiguousarray(generated[..., :3]), window, box, size, cubic=True))
        assert patch.product is not None
        outline = recrop(patch.product, patch.box, box, size, outside=0)[..., 3]
        front, hand = (
            recrop(it, self._track.window(frame.index), box, size, outside=0) for it in self._real(frame.index)
        )
        front = np.maximum(front, np.minimum(hand, 255 - outline))
        alpha = to_float(recrop(np.ascontiguousarray(generated[..., 3]), window, box, size, outside=0))
        if self._model.options.restore:
            sigma = max(DETAIL * self._height * self._poses.scale[frame.index], window.width / self._model.size[0], 1)
            picture = with_detail(picture, under, sigma)
        alpha = ramp(alpha, 0, OPAQUE_FROM) * (1 - to_float(front))
        after = np.clip(mix(under, picture, alpha), 0, 1)
        replaced = 1 - (1 - alpha) * (1 - recrop(patch.replaced, patch.box, box, size, outside=0))
        return Patch(box, before, after, replaced, np.dstack([to_bytes(after), outline]))
