"""Batches for MDOP: a source object that moves, and another that should follow it for some anchors.

A generated batch holds only shapes and motions. Its pictures are drawn on the device that learns from them.
"""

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
from mvhoi.core.types import ANCHOR_STRIDE, UP, Array, Box
from mvhoi.data.assortment import varied_model
from mvhoi.data.layout import TransferCase, read_transfer_cases
from mvhoi.data.studio.products import scans_in
from mvhoi.data.studio.wares import shop_model
from mvhoi.media.photos import read_photo
from mvhoi.models.mdop.config import MdopConfig
from mvhoi.models.mdop.framing import STATE_MARGIN, channels_first, reference_picture, whole_box
from mvhoi.models.mdop.model import NEAR_SIDE
from mvhoi.models.motion.dismo import DisMo
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.product.cameras.sides import guess_angles
from mvhoi.product.matte.plain import plain_cutout
from mvhoi.train.fingers import random_fingers
from mvhoi.train.mdop.motions import chained, photo_aims, photo_azimuths, random_poses, random_rotvecs
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.train.mdop.shapes import Shape, Shapes, find_meshes, load_mesh, packed, sketch_shape, ware_shape
from mvhoi.vision.crops import on_white
from mvhoi.vision.masks import bounds

MOST_SHAPES = 64  # In a batch. Building one takes longer than learning from it, so a large batch recolours them.
RECOLOURED_SHARE = 0.6
SAME_UP_SHARE = 0.75  # Of targets, whose up axis is the source's, as in a swap.
MOST_FINGERS = 5


class Plan(NamedTuple):
    """B generated samples of K anchors."""

    shapes: Shapes
    chosen: Tensor  # (2, B) the shape of each source and of each target
    recolouring: Tensor  # (2, B, 3, 3)
    rotvecs: Tensor  # (B, K, 3) from each anchor to the next
    source_poses: Tensor  # (B, T, 3, 3) in the frames that the motion encoder sees
    fingers: Tensor  # (B, MOST_FINGERS, 5) over the square -1..1: two ends and a radius
    first_pose: Tensor  # (B, 3, 3) of the target
    aims: Tensor  # (B, N, 3, 3) of the target in its photos
    azimuths: Tensor  # (N,) that the photos are said to be from


class Recording(NamedTuple):
    """B samples from clips, whose poses are unknown."""

    crops: Tensor  # as the motion encoder takes them
    photos: Tensor  # (B, N, 3, S, S)
    states: Tensor  # (B, K + 1, 4, S, S), RGB on white and alpha
    azimuths: Tensor  # (N,)


def _recolouring(rng: Generator) -> Array:
    """A matrix that swaps colour channels and fades them."""
    if rng.random() > RECOLOURED_SHARE:
        return np.eye(3)
    grey = max(rng.uniform(-0.8, 0.8), 0)
    return (rng.permutation(np.eye(3)) * (1 - grey) + grey / 3) * rng.uniform(0.75, 1.1, (3, 1))


def _fingers(rng: Generator, side: int = 32) -> Array:
    capsules = random_fingers(rng, np.ones((side, side), bool)) * (2, 2, 2, 2, 1) / side - (1, 1, 1, 1, 0)
    return np.pad(capsules, ((0, MOST_FINGERS - len(capsules)), (0, 0)))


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
        if settings.scans and not scans_in(settings.scans):
            raise InputError(f"{settings.scans} holds no .glb file to train on")
        return cls(settings, config, find_meshes(settings.meshes) if settings.meshes else [], cases)

    @property
    def _encoder(self) -> type[MotionEncoder] | type[DisMo]:
        return MotionEncoder if self.config.form == "light" else DisMo

    def __call__(self, rng: Generator) -> Plan | Recording:
        shares = np.array([self.settings.generated, bool(self.meshes), bool(self.cases)], float)
        kind, azimuths = rng.choice(3, p=shares / shares.sum()), photo_azimuths(rng, *self.settings.references)
        if kind < 2:
            return self._plan(rng, bool(kind), azimuths)
        sides = np.arange(min(len(azimuths), 4)) * np.pi / 2
        crops, photos, states = zip(*(self._recorded(rng, sides) for _ in range(self.settings.batch)), strict=True)
        given, wanted = (channels_first(np.stack(each)) for each in (photos, states))
        return Recording(torch.from_numpy(np.stack(crops)), given, wanted, torch.from_numpy(sides).float())

    def _shape(self, rng: Generator, mesh: bool) -> Shape:
        if mesh:
            return load_mesh(self.meshes[rng.integers(len(self.meshes))])
        if rng.random() < self.settings.studio:
            return ware_shape(shop_model(rng, scans_in(self.settings.scans) if self.settings.scans else ()))
        return sketch_shape(varied_model(rng, range(self.settings.designs)))

    def _plan(self, rng: Generator, mesh: bool, azimuths: Array) -> Plan:
        count, tumbled = self.settings.batch, self.settings.tumbled
        shapes = [self._shape(rng, mesh) for _ in range(min(2 * count, MOST_SHAPES))]
        source = random_poses(rng, count, tumbled)
        rotvecs = random_rotvecs(rng, source, self.settings.rollout)
        aligned = source * Rotation.from_rotvec(np.outer(rng.uniform(0, 2 * np.pi, count), UP))
        same_up = rng.random((count, 1, 1)) < SAME_UP_SHARE
        fields = (
            np.array([[_recolouring(rng) for _ in range(count)] for _ in range(2)]),
            rotvecs,
            chained(source, rotvecs, ANCHOR_STRIDE // self._encoder.STRIDE),
            np.stack([_fingers(rng) for _ in range(count)]),
            np.where(same_up, aligned.as_matrix(), random_poses(rng, count, tumbled).as_matrix()),
            np.stack([photo_aims(rng, azimuths) for _ in range(count)]),
            azimuths,
        )
        chosen = torch.arange(2 * count).view(2, count) % len(shapes)
        return Plan(packed(shapes), chosen, *(torch.from_numpy(field).float() for field in fields))

    def _recorded(self, rng: Generator, azimuths: Array) -> tuple[Array, Array, Array]:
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
        angles = guess_angles([path.name for path in case.photos])[0]
        photos = np.full((len(azimuths), *states.shape[1:3], 3), 255, np.uint8)
        # A batch shares its azimuths, so each side gets the photo nearest to it, or stays blank.
        for photo, nearness in zip(
            photos, np.cos(azimuths[:, None] - angles[:, 0]) * np.cos(angles[:, 1]), strict=True
        ):
            if nearness.max() > NEAR_SIDE:
                path = case.photos[nearness.argmax()]
                photo[:] = reference_picture(plain_cutout(read_photo(path), path), self.config)
        return self._encoder.crops(source[:: self._encoder.STRIDE]), photos, states
