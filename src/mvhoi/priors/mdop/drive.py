"""MDOP's driving signal for a stretch of frames: motion latents, and the rotations that they should add up to."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvhoi.core.types import ANCHOR_STRIDE, LATENT, Array, Cutout
from mvhoi.models.mdop.checkpoints import Networks
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.models.motion.loading import Encoder
from mvhoi.models.motion.odometry import RotationOdometer
from mvhoi.models.motion.reader import MotionReader
from mvhoi.vision.rotations import slerp

CHUNK = 8 * ANCHOR_STRIDE  # Frames held at once.
GAP = ANCHOR_STRIDE // 2  # Frames spanned by each relative rotation; a whole stride can exceed the encoder's range.
FARTHEST = np.radians(55)  # The largest rotation that one latent is trusted with, by the encoder and by MDOP.


@dataclass(frozen=True, eq=False)
class Drive:
    latents: Tensor  # (K, LATENT); the ith leads from frame 4i to frame 4i + 4, and the last frame is repeated
    course: Array | None  # (4K + 1, 3, 3), the rotation since frame 0 in the viewer's axes, if the encoder gives one
    # By the stride's number, two latents (2, LATENT) for the halves of one that turns too far for a pair of crops.
    halves: Mapping[int, Tensor] = field(default_factory=dict)

    def freed(self) -> Self:
        """Without a course to be steered to, which makes a rollout the paper's."""
        return replace(self, course=None)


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
    latents, halves, odometer = [torch.empty(0, LATENT, device=device)], {}, RotationOdometer(reader)
    for chunk in _chunks(iter(cutouts)):
        if isinstance(encoder, MotionEncoder):
            crops = encoder.crops(chunk[::GAP])
            indices = np.arange(len(crops))
            orientations, rotvecs, features = reader.read(crops, np.c_[indices[:-1], indices[1:]])
            seen, done = torch.from_numpy(features).to(device), sum(map(len, latents))
            latents.append(encoder.latent(seen[:-2:2], seen[2::2]))
            for i in np.flatnonzero(np.linalg.norm(rotvecs[::2] + rotvecs[1::2], axis=1) > FARTHEST).tolist():
                halves[done + i] = encoder.latent(seen[2 * i : 2 * i + 2], seen[2 * i + 1 : 2 * i + 3])
            odometer.add(rotvecs, orientations, features)
        else:
            latents.append(encoder(torch.from_numpy(encoder.crops(chunk))[None].to(device))[0])
    if not isinstance(encoder, MotionEncoder):
        return Drive(torch.cat(latents), None)
    estimated = odometer.rotations or [Rotation.identity()]
    rotations = slerp(GAP * np.arange(len(estimated)), estimated)
    return Drive(torch.cat(latents), rotations @ rotations[0].T, halves)


def drive_for(networks: Networks, cutouts: Iterable[Cutout]) -> Drive:
    return read_drive(networks.encoder, networks.pose_reader, cutouts)
