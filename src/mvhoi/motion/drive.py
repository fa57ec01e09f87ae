"""What drives MDOP through a stretch of frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvhoi.imaging import ramp
from mvhoi.motion.light import MotionEncoder
from mvhoi.motion.loading import Encoder
from mvhoi.motion.reader import Stances, chained
from mvhoi.turns import about_up, in_between, upright, yaw
from mvhoi.types import ANCHOR_STRIDE, LATENT, Array, Cutout

CHUNK = 8 * ANCHOR_STRIDE  # Frames held at once.
GAP = ANCHOR_STRIDE // 2  # Between the frames whose turns are chained; a whole stride can be too far to read.
UP_TRUST, FACES_TRUST = 1.5, 0.5


@dataclass(frozen=True, eq=False)
class Drive:
    latents: Tensor  # (K, LATENT); the ith leads from frame 4i to frame 4i + 4, and the last frame is repeated
    course: Array | None  # (4K + 1, 3, 3), the turn since frame 0 in the viewer's axes, if the encoder can tell it


class _Compass:
    """Adds up turns. Alone they would drift, so the object's up axis and, if it is a box, its faces correct them."""

    def __init__(self) -> None:
        self.chain: list[Rotation] = []
        self._faces = 0j  # Its angle is four times the yaw at which a face is square on.

    def add(self, turns: Array, stances: Stances) -> None:
        """The turns (M, 3) between M + 1 crops, the first of which ended the turns before."""
        self.chain = self.chain or [upright(stances.up[0])]
        for turn, up, facing in zip(turns, stances.up[1:], stances.facing[1:], strict=True):
            turned = chained(self.chain[-1], turn[None], up[None], np.array([UP_TRUST]))[0].as_matrix()
            boxlike = ramp(abs(facing), 0.5, 0.85) * (turned[:, 1] @ up > 0.85)
            faces = facing * np.exp(-4j * yaw(turned))
            self._faces += faces * boxlike * (abs(self._faces) < 2)
            off = np.angle(faces * self._faces.conjugate()) / 4 * min(abs(self._faces), 1)
            self.chain.append(Rotation.from_matrix(turned @ about_up(-FACES_TRUST * boxlike * off)))


def _chunks(cutouts: Iterator[Cutout]) -> Iterator[list[Cutout]]:
    """Whole strides, each chunk starting on the frame that ended the one before."""
    chunk = [next(cutouts)]
    while more := list(islice(cutouts, CHUNK)):
        chunk = [chunk[-1], *more, *more[-1:] * (-len(more) % ANCHOR_STRIDE)]
        yield chunk


@torch.inference_mode()
def read_drive(encoder: Encoder, cutouts: Iterable[Cutout]) -> Drive:
    """From the source object in each frame, of which there is at least one."""
    device = next(encoder.parameters()).device
    latents, compass = [torch.empty(0, LATENT, device=device)], _Compass()
    for chunk in _chunks(iter(cutouts)):
        if isinstance(encoder, MotionEncoder):
            crops = encoder.crops(chunk[::GAP])
            places = np.arange(len(crops))
            stances, turns, features = encoder.reader().read(crops, np.c_[places[:-1], places[1:]])
            ends = torch.from_numpy(features[::2]).to(device)
            latents.append(encoder.latent(ends[:-1], ends[1:]))
            compass.add(turns, stances)
        else:
            latents.append(encoder(torch.from_numpy(encoder.crops(chunk))[None].to(device))[0])
    if not isinstance(encoder, MotionEncoder):
        return Drive(torch.cat(latents), None)
    chain = compass.chain or [Rotation.identity()]
    rotations = in_between(GAP * np.arange(len(chain)), chain)
    return Drive(torch.cat(latents), rotations @ rotations[0].T)
