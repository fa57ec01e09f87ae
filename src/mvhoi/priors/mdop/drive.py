"""MDOP's driving signal for a stretch of frames: motion latents, and the rotations that they should add up to."""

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
from mvhoi.models.motion.odometry import RotationOdometer
from mvhoi.models.motion.reader import MotionReader
from mvhoi.vision.rotations import slerp

CHUNK = 8 * ANCHOR_STRIDE  # Frames held at once.
GAP = ANCHOR_STRIDE // 2  # Frames spanned by each relative rotation; a whole stride can exceed the encoder's range.


@dataclass(frozen=True, eq=False)
class Drive:
    latents: Tensor  # (K, LATENT); the ith leads from frame 4i to frame 4i + 4, and the last frame is repeated
    course: Array | None  # (4K + 1, 3, 3), the rotation since frame 0 in the viewer's axes, if the encoder gives one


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
    latents, odometer = [torch.empty(0, LATENT, device=device)], RotationOdometer(reader)
    for chunk in _chunks(iter(cutouts)):
        if isinstance(encoder, MotionEncoder):
            crops = encoder.crops(chunk[::GAP])
            indices = np.arange(len(crops))
            orientations, rotvecs, features = reader.read(crops, np.c_[indices[:-1], indices[1:]])
            ends = torch.from_numpy(features[::2]).to(device)
            latents.append(encoder.latent(ends[:-1], ends[1:]))
            odometer.add(rotvecs, orientations, features)
        else:
            latents.append(encoder(torch.from_numpy(encoder.crops(chunk))[None].to(device))[0])
    if not isinstance(encoder, MotionEncoder):
        return Drive(torch.cat(latents), None)
    estimated = odometer.rotations or [Rotation.identity()]
    rotations = slerp(GAP * np.arange(len(estimated)), estimated)
    return Drive(torch.cat(latents), rotations @ rotations[0].T)


def drive_for(networks: Networks, cutouts: Iterable[Cutout]) -> Drive:
    return read_drive(networks.encoder, networks.pose_reader, cutouts)
