"""Batches for MDOP: a source object that moves, and another that should follow it for some anchors."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvhoi.core.errors import InputError
from mvhoi.core.types import ANCHOR_STRIDE, Array, Box, Cutout
from mvhoi.data.assortment import varied_model
from mvhoi.data.layout import TransferCase, read_transfer_cases
from mvhoi.data.raycast import Light
from mvhoi.data.studio.cutouts import shop_lighting
from mvhoi.data.studio.products import scans_in
from mvhoi.data.studio.wares import shop_model
from mvhoi.media.photos import read_photo
from mvhoi.models.mdop.config import MdopConfig
from mvhoi.models.mdop.framing import STATE_MARGIN, channels_first, reference_picture, whole_box
from mvhoi.models.mdop.model import NEAR_SIDE
from mvhoi.models.motion.dismo import DisMo
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.priors.states import DISTANCE
from mvhoi.product.cameras.sides import guess_angles
from mvhoi.product.matte.plain import plain_cutout
from mvhoi.train.mdop.filming import FILMED_SIDE, filmed, random_light, random_pose, random_trajectory
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.train.mdop.subjects import Generated, Staged, Subject, find_meshes, load_mesh
from mvhoi.vision.crops import crop, layer_on_white, on_white
from mvhoi.vision.image import blur, resize, times, to_bytes
from mvhoi.vision.masks import bounds
from mvhoi.vision.rotations import slerp

EVEN_LIGHT = Light(np.array([-0.2, 0.4, 0.894]), 0.7, np.ones(3))
OCCLUDED_SHARE = 0.3  # Of first states, with a patch erased where fingers might have been.
FOUR_PHOTO_SHARE = 0.5  # Of batches, since the paper and most users give four.
EVEN_STEPS_SHARE = 0.4  # Of the other counts, spaced evenly as on a turntable.
SAME_UP_SHARE = 0.75  # Of targets, whose up axis is the source's, as in a swap.


class SourceBatch(NamedTuple):
    """The source, over K anchors. Each field has the batch as its first axis; all are empty where they are unknown."""

    crops: Tensor  # as the motion encoder takes them
    rotations: Tensor  # (K + 1, 3, 3)


class TargetBatch(NamedTuple):
    photos: Tensor  # (N, 3, S, S)
    azimuths: Tensor  # (N,) roughly, and the same throughout a batch
    first: Tensor  # (3, S, S), the first state, degraded
    truth: Tensor  # (K, 4, S, S), RGB on white and alpha
    coordinates: Tensor  # (K, 3, S, S)
    rotations: Tensor  # (K + 1, 3, 3)
    facing: Tensor  # (K, N), the cosine between each anchor's view and each photo's


class Batch(NamedTuple):
    source: SourceBatch
    target: TargetBatch | None


def _as_cutout(layer: Array) -> Cutout:
    return Cutout(to_bytes(times(layer[..., :3], 1 / np.maximum(layer[..., 3], 1e-3))), layer[..., 3] > 0)


def _degraded(rng: Generator, state: Array) -> Tensor:
    """A uint8 first state as one may really be: off centre, soft, and with a part missing."""
    side = len(state)
    box = Box.square((side - 1) / 2 + rng.normal(0, 0.015 * side, 2), side * np.exp(rng.normal(0, 0.07)))
    state = blur(crop(np.ascontiguousarray(state[..., :3]), box, side, 255), 0.3 + rng.random() ** 3 * side / 50)
    if rng.random() < OCCLUDED_SHARE:
        (x, y), (width, height) = rng.integers(0, side * 3 // 4, 2), (rng.uniform(0.2, 0.3, 2) * side).astype(int)
        state[y : y + height, x : x + width] = 255
    return channels_first(state)


def photo_azimuths(rng: Generator, least: int, most: int) -> Array:
    """The front first; then the other sides and corners, or even steps round."""
    count = 4 if least <= 4 <= most and rng.random() < FOUR_PHOTO_SHARE else int(rng.integers(least, most + 1))
    if count != 4 and rng.random() < EVEN_STEPS_SHARE:
        return np.arange(count) * 2 * np.pi / max(count, 1)
    return np.r_[0, rng.permutation([2, 4, 6]), rng.permutation([1, 3, 5, 7])][:count] * np.pi / 4


@dataclass(frozen=True, eq=False)
class Episodes:
    settings: MdopSettings
    config: MdopConfig
    meshes: list[Path]
    cases: list[TransferCase]

    @classmethod
    def of(cls, settings: MdopSettings, config: MdopConfig) -> Self:
        cases = read_transfer_cases(settings.clips) if settings.clips else []
        if lacking := [case.name for case in cases if case.truth is None]:
            raise InputError(f"{lacking[0]} in {settings.clips} has no video_path, so there is nothing to learn from")
        return cls(settings, config, find_meshes(settings.meshes) if settings.meshes else [], cases)

    @property
    def _encoder(self) -> type[MotionEncoder] | type[DisMo]:
        return MotionEncoder if self.config.form == "light" else DisMo

    def __call__(self, rng: Generator) -> Batch:
        shares = np.array([self.settings.generated, bool(self.meshes), bool(self.cases)], float)
        kind, azimuths = rng.choice(3, p=shares / shares.sum()), photo_azimuths(rng, *self.settings.references)
        if kind == 2:
            azimuths = azimuths[:4]
            samples = [self._recorded(rng, len(azimuths)) for _ in range(self.settings.batch)]
        else:
            samples = [self._drawn(rng, bool(kind), azimuths) for _ in range(self.settings.batch)]
        sources, targets = zip(*samples, strict=True)
        source = SourceBatch(*map(torch.stack, zip(*sources, strict=True)))
        return Batch(source, targets[0] and TargetBatch(*map(torch.stack, zip(*targets, strict=True))))

    def _subject(self, rng: Generator, mesh: bool) -> Subject:
        if mesh:
            return load_mesh(self.meshes[rng.integers(len(self.meshes))])
        if self.settings.studio and rng.random() < self.settings.studio:
            return Staged(
                shop_model(rng, scans_in(self.settings.scans) if self.settings.scans else ()), shop_lighting(rng)
            )
        return Generated(varied_model(rng, range(self.settings.designs)))

    def _drawn(self, rng: Generator, mesh: bool, azimuths: Array) -> Batch:
        trajectory, stride = (
            random_trajectory(rng, random_pose(rng, self.settings.tumbled), self.settings.rollout),
            self._encoder.STRIDE,
        )
        frames = slerp(ANCHOR_STRIDE * np.arange(len(trajectory)), list(trajectory))[::stride]
        cutouts = filmed(rng, self._subject(rng, mesh), frames, stride, max(FILMED_SIDE, self.config.side))
        source = SourceBatch(torch.from_numpy(self._encoder.crops(cutouts)), torch.from_numpy(trajectory.as_matrix()))
        if "mdop" not in self.settings.learn:
            return Batch(source, None)
        facing = Rotation.from_rotvec((0, rng.uniform(0, 2 * np.pi), 0))
        relative = (
            facing if rng.random() < SAME_UP_SHARE else trajectory[0].inv() * random_pose(rng, self.settings.tumbled)
        )
        return Batch(source, self._target(rng, self._subject(rng, mesh), (trajectory * relative).as_matrix(), azimuths))

    def _target(self, rng: Generator, subject: Subject, rotations: Array, azimuths: Array) -> TargetBatch:
        side, count = self.config.side, len(azimuths)
        jitter, elevation = max(rng.uniform(-0.1, 0.2), 0), max(rng.uniform(-0.15, 0.5), 0)
        angles = np.c_[-azimuths, np.full(count, elevation), np.zeros(count)]
        aims = Rotation.from_euler("yxz", angles + rng.normal(0, (jitter, 0.03, 0.3 * jitter), (count, 3)))
        lens = rng.uniform(3.5, 14), random_light(rng, 0.3), 2 * side
        photos = [reference_picture(_as_cutout(subject.draw(aim, *lens)[0]), self.config) for aim in aims.as_matrix()]

        def state(rotation: Array, distance: float = DISTANCE, light: Light = EVEN_LIGHT) -> tuple[Array, Array]:
            layer, points = (resize(each, side) for each in subject.draw(rotation, distance, light, 2 * side))
            return layer_on_white(layer), times(points, 1 / np.maximum(layer[..., 3], 1e-3))

        truth, coordinates = map(np.stack, zip(*map(state, rotations[1:]), strict=True))
        return TargetBatch(
            channels_first(np.array(photos, np.uint8).reshape(count, side, side, 3)),
            torch.from_numpy(azimuths).float(),
            _degraded(rng, state(rotations[0], rng.uniform(4, 12), random_light(rng))[0]),
            channels_first(truth),
            torch.from_numpy(coordinates).movedim(-1, 1),
            torch.from_numpy(rotations),
            torch.from_numpy(rotations[1:, 2] @ aims.as_matrix()[:, 2].T).float(),
        )

    def _recorded(self, rng: Generator, count: int) -> Batch:
        case, span = self.cases[rng.integers(len(self.cases))], ANCHOR_STRIDE * self.settings.rollout + 1
        assert case.truth is not None
        frames = min(len(footage.open()[0]) for footage in (case.motion, case.truth))
        start = int(rng.integers(max(frames - span, 0) + 1))
        source, truth = (list(islice(footage.cutouts(start), span)) for footage in (case.motion, case.truth))
        source, truth = ([*cutouts, *cutouts[-1:] * (span - len(cutouts))] for cutouts in (source, truth))
        side = STATE_MARGIN * max(np.hypot(*bounds(one.mask)[1]) for one in truth)
        boxes = [Box.square(bounds(one.mask)[0], side) if self.config.coordinates else whole_box(one) for one in truth]
        states = np.stack(
            [on_white(*pair, self.config.side) for pair in zip(truth, boxes, strict=True)][::ANCHOR_STRIDE]
        )
        angles, azimuths = guess_angles([path.name for path in case.photos])[0], np.arange(count) * np.pi / 2
        photos = np.full((count, *states.shape[1:3], 3), 255, np.uint8)
        # A batch shares its azimuths, so each side gets the photo nearest to it, or stays blank.
        for photo, nearness in zip(
            photos, np.cos(azimuths[:, None] - angles[:, 0]) * np.cos(angles[:, 1]), strict=True
        ):
            if nearness.max() > NEAR_SIDE:
                path = case.photos[nearness.argmax()]
                photo[:] = reference_picture(plain_cutout(read_photo(path), path), self.config)
        unknown = torch.empty(0)
        target = TargetBatch(
            channels_first(photos),
            torch.from_numpy(azimuths).float(),
            _degraded(rng, states[0]),
            channels_first(states[1:]),
            *(unknown,) * 3,
        )
        crops = torch.from_numpy(self._encoder.crops(source[:: self._encoder.STRIDE]))
        return Batch(SourceBatch(crops, unknown), target)
