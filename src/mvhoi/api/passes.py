"""What `--passes` writes: the layers of a swap at full size, and its camera and product in 3D."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from mvhoi.core.types import Array, Box, Patch, Poses, Track
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.media.patterns import Pattern
from mvhoi.media.pixels import Pixels, pixel_writer
from mvhoi.priors.protocol import SwapJob
from mvhoi.product.animation import animated_glb
from mvhoi.render.cleared import Cleared
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import mix, ramp, to_bytes, to_float

LAYERS, SCENE = ("plate", "product", "matte_object", "matte_holdout", "matte_edit"), "scene.glb"
OPAQUE = 0.98  # Above this alpha, a patch no longer tells what it replaced behind the product.
RIM = 0.25  # The alpha up to which a guessed plate fades into the result.
SLACK = 1 / 512  # The most that the plate gives way by before the product's alpha is raised.


def pass_files(folder: Path, output: Path) -> list[Path]:
    """They take the form of the output. The scene is last."""
    if pattern := Pattern.of(output):
        layers = [Pattern(folder, f"{name}.", pattern.digits, output.suffix).path for name in LAYERS]
    else:
        layers = [folder / f"{name}{'.mkv' if output.suffix.lower() == '.mkv' else '.mov'}" for name in LAYERS]
    return [*layers, folder / SCENE]


def separated(result: Array, plate: Array, alpha: Array, bounded: bool) -> tuple[Array, Array, Array]:
    """Solve result = alpha * colour + (1 - alpha) * plate for the plate (N, 3), the colour (N, 3) and alpha (N, 1).

    A renderer mixes sRGB, and may paint what it likes. So the given plate is kept, and the colour follows from it.
    Alpha is raised where no colour would do: one below 0 or, if `bounded`, above 1.
    """
    low, high, change = np.minimum(result, 0), 1 if bounded else np.inf, result - plate
    room = np.where(change < 0, plate - low, high - plate)
    needed = ((np.abs(change) - SLACK) / np.maximum(room - SLACK, SLACK)).max(1, keepdims=True)
    steps = 255 if bounded else 256  # Those that bytes and half hold exactly.
    alpha = np.maximum(np.rint(alpha * steps), np.ceil(needed.clip(0, 1) * steps)) / steps
    colour = np.clip(plate + change / alpha, low, high)
    return np.divide(result - alpha * colour, 1 - alpha, out=plate.copy(), where=alpha < 1), colour, alpha


def _without_product(patch: Patch, track: Track, index: int) -> tuple[Patch, Array]:
    """The patch that gives the plate, and the product's alpha. The track supplies what a renderer does not tell."""
    alpha = to_float(to_bytes(patch.replaced) if patch.product is None else patch.product[..., 3])
    layers, window, plate = track.layers[index], track.window(index), patch.plate
    if plate is None:
        plate = mix(patch.after, Cleared.of(layers, window, patch.before, patch.box).plate, ramp(alpha, 0, RIM))
    hole = to_float(recrop(layers.hole, window, patch.box, alpha.shape[::-1], outside=0))
    replaced = np.where(alpha > OPAQUE, hole, 1 - (1 - patch.replaced) / np.maximum(1 - alpha, 1 - OPAQUE))
    nothing = np.zeros((*alpha.shape, 4), np.uint8)
    return replace(patch, after=plate.clip(0, 1), replaced=replaced.clip(0, 1), product=nothing), alpha


class Passes:
    """Writes the layers as the frames go by, and finishes them as `stack` closes."""

    def __init__(self, stack: ExitStack, files: Sequence[Path], clip: Clip, track: Track) -> None:
        self._track, self._pixels = track, Pixels.of(clip, files[0])
        self._writers = [stack.enter_context(pixel_writer(clip, self._pixels, file)) for file in files]

    def _layers(self, frame: Frame, patch: Patch | None, result: Array) -> list[Array]:
        height, width = result.shape[:2]
        product, nothing = np.zeros((height, width, 4), np.float32), np.zeros((height, width), np.float32)
        if patch is None:
            return [result, product, nothing, nothing, nothing]

        def placed(matte: Array, box: Box) -> Array:
            return recrop(matte.astype(np.float32), box, frame.whole, (width, height), outside=0)

        cleared, alpha = _without_product(patch, self._track, frame.index)
        alpha = to_float(to_bytes(placed(alpha, patch.box)))
        shown, plate = alpha > 0, result.copy()
        plate[shown] = self._pixels.values(frame, cleared)[shown]
        plate[shown, :3], product[shown, :3], product[shown, 3:] = separated(
            result[shown, :3], np.nan_to_num(plate[shown, :3]), alpha[shown, None], not self._pixels.linear
        )
        layers, window = self._track.layers[frame.index], self._track.window(frame.index)
        old, holdout = (placed(to_float(layer), window) for layer in (layers.mask, layers.front))
        if patch.occluders is not None:
            holdout = mix(holdout, placed(patch.occluders, patch.box), placed(np.ones_like(patch.occluders), patch.box))
        return [plate, product, old, holdout, placed(frame.reach_of(patch), frame.whole)]

    def encode(self, frame: Frame, patch: Patch | None, result: Array) -> list[Callable[[], object]]:
        """In any thread. What it returns must be called in the frames' order."""
        layers = self._layers(frame, patch, result)
        return [encode(frame.index, layer) for encode, layer in zip(self._writers, layers, strict=True)]


def write_scene(path: Path, job: SwapJob, poses: Poses) -> None:
    """Its clock puts each pose on the number of its frame."""
    clip, track = job.clip, job.track
    seconds = np.array(clip.numbers) / float(clip.rate) if clip.stills else clip.seconds()
    metres = track.metres * float(np.median(poses.scale[track.seen] / track.poses.scale[track.seen]))
    path.write_bytes(animated_glb(replace(job.product, metres=metres), poses, track.seen, seconds, clip.size))
