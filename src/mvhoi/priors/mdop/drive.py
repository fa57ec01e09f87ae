"""What drives MDOP through a stretch of frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvhoi.core.types import ANCHOR_STRIDE, LATENT, Array, Cutout
from mvhoi.models.mdop.checkpoints import Networks
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.models.motion.loading import Encoder
from mvhoi.models.motion.reader import MotionReader, Orientations, chained
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import about_up, rotation_from_up, slerp, yaw

CHUNK = 8 * ANCHOR_STRIDE  # Frames held at once.
GAP = ANCHOR_STRIDE // 2  # Between the frames whose turns are chained; a whole stride can be too far to read.
UP_TRUST, FACES_TRUST, LANDMARK_TRUST = 1.5, 0.5, 0.5
LANDMARKS, NEAR = 200, np.radians(35)


@dataclass(frozen=True, eq=False)
class Drive:
    latents: Tensor  # (K, LATENT); the ith leads from frame 4i to frame 4i + 4, and the last frame is repeated
    course: Array | None  # (4K + 1, 3, 3), the turn since frame 0 in the viewer's axes, if the encoder can tell it


class _Compass:
    """Adds up turns. Alone they would drift, so the up axis, a box's faces and views seen before correct them."""

    def __init__(self, reader: MotionReader) -> None:
        self._reader = reader
        self.chain: list[Rotation] = []
        self._landmarks: list[tuple[Rotation, Array]] = []  # views seen before, with their features
        self._faces = 0j  # Its angle is four times the yaw at which a face is square on.

    def add(self, turns: Array, orientations: Orientations, features: Array) -> None:
        """The turns (M, 3) between M + 1 crops, the first of which ended the turns before."""
        self.chain = self.chain or [rotation_from_up(orientations.up[0])]
        self._landmarks = self._landmarks or [(self.chain[0], features[0])]
        for turn, up, facing, seen in zip(
            turns, orientations.up[1:], orientations.facing[1:], features[1:], strict=True
        ):
            turned = chained(self.chain[-1], turn[None], up[None], np.array([UP_TRUST]))[0].as_matrix()
            boxlike = ramp(abs(facing), 0.5, 0.85) * (turned[:, 1] @ up > 0.85)
            faces = facing * np.exp(-4j * yaw(turned))
            self._faces += faces * boxlike * (abs(self._faces) < 2)
            off = np.angle(faces * self._faces.conjugate()) / 4 * min(abs(self._faces), 1)
            self.chain.append(
                self._recognised(Rotation.from_matrix(turned @ about_up(-FACES_TRUST * boxlike * off)), seen)
            )

    def _recognised(self, now: Rotation, features: Array) -> Rotation:
        """Pull a rotation towards what the turn from the oldest view near it says."""
        apart = (now * Rotation.concatenate([rotation for rotation, _ in self._landmarks]).inv()).magnitude()
        if apart.min() > NEAR / 2 and len(apart) < LANDMARKS:
            self._landmarks.append((now, features.copy()))
        near = np.flatnonzero(apart[:-3] < NEAR)  # The latest have drifted as far as the chain has.
        if not len(near):
            return now
        rotation, its = self._landmarks[near[0]]
        off = Rotation.from_rotvec(self._reader.turn(its, features)) * rotation * now.inv()
        return off ** (LANDMARK_TRUST * (off.magnitude() < NEAR)) * now


def _chunks(cutouts: Iterator[Cutout]) -> Iterator[list[Cutout]]:
    """Whole strides, each chunk starting on the frame that ended the one before."""
    chunk = [next(cutouts)]
    while more := list(islice(cutouts, CHUNK)):
        chunk = [chunk[-1], *more, *more[-1:] * (-len(more) % ANCHOR_STRIDE)]
        yield chunk


@torch.inference_mode()
def read_drive(encoder: Encoder, reader: MotionReader, cutouts: Iterable[Cutout]) -> Drive:
    """From the source object in each frame, of which there is at least one."""
    device = next(encoder.parameters()).device
    latents, compass = [torch.empty(0, LATENT, device=device)], _Compass(reader)
    for chunk in _chunks(iter(cutouts)):
        if isinstance(encoder, MotionEncoder):
            crops = encoder.crops(chunk[::GAP])
            places = np.arange(len(crops))
            orientations, turns, features = reader.read(crops, np.c_[places[:-1], places[1:]])
            ends = torch.from_numpy(features[::2]).to(device)
            latents.append(encoder.latent(ends[:-1], ends[1:]))
            compass.add(turns, orientations, features)
        else:
            latents.append(encoder(torch.from_numpy(encoder.crops(chunk))[None].to(device))[0])
    if not isinstance(encoder, MotionEncoder):
        return Drive(torch.cat(latents), None)
    chain = compass.chain or [Rotation.identity()]
    rotations = slerp(GAP * np.arange(len(chain)), chain)
    return Drive(torch.cat(latents), rotations @ rotations[0].T)


def drive_for(networks: Networks, cutouts: Iterable[Cutout]) -> Drive:
    return read_drive(networks.encoder, networks.pose_reader, cutouts)
