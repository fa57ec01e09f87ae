"""SAM 2.1 on a small window, with its memory in the caller's hands.

The stock video tracker works at 1024 pixels and keeps every frame. Calling the network's parts directly lets one
encoder pass serve the object and the hands, and keeps memory flat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mvhoi.core.parallel import loaded_once
from mvhoi.core.types import WINDOW, Array
from mvhoi.models.graphs import Network
from mvhoi.models.weights import hub_folder
from mvhoi.vision.image import resize
from mvhoi.vision.masks import grow

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part

MODEL = "facebook/sam2.1-hiera-tiny"
NO_POINT, OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = -1, 0, 1, 2, 3  # SAM's point labels
ROOM = 16  # Pixels round the object within which memory is read in full.
STABLE = 0.98  # The share of a lone mask that must stay when its threshold moves a little.

Features = list[Array]  # (1, C, S, S) at strides 4, 8 and 16


@dataclass(frozen=True, eq=False)
class MaskProposal:
    """One mask that SAM proposes."""

    logits: Array  # (WINDOW / 4, WINDOW / 4) float32, positive inside
    quality: float  # its own estimate of the IoU
    presence: float  # the logit that the object is there at all
    pointer: Array  # (256,)


@dataclass(frozen=True, eq=False)
class Memory:
    """What SAM keeps of the object in one frame."""

    cells: Array  # (M, 64)
    places: Array  # (M,) in the grid of coarse features
    lead: Array  # (M,) the log of how many cells each stands for
    pointer: Array


def _thinned(near: Array) -> tuple[Array, Array, Array]:
    """Away from a square mask, one cell stands for four. Gives their places, their leads, and each place's stand-in."""
    fine = grow(resize(near.astype(np.float32), WINDOW // 8) > 0, ROOM / 8)
    fine = (resize(fine.astype(np.float32), WINDOW // 32) > 0).repeat(2, 0).repeat(2, 1)
    every = np.arange(fine.size).reshape(fine.shape)
    standing_in = np.where(fine, every, every[::2, ::2].repeat(2, 0).repeat(2, 1)).ravel()
    places, back, counts = np.unique(standing_in, return_inverse=True, return_counts=True)
    return places, np.log(counts, dtype=np.float32), back


def _best(proposals: Sequence[MaskProposal]) -> MaskProposal:
    return max(proposals, key=lambda proposal: proposal.quality)


def sam_folder() -> Path:
    return hub_folder(MODEL, ("config.json", "model.safetensors"))


def _parts(weights: Path) -> dict[str, "Part"]:
    from mvhoi.models.sam.parts import sam_parts

    return sam_parts(weights.parent)


SAM = Network(
    ("encode", "decode", "recall", "remember"), lambda: [sam_folder() / "model.safetensors"], _parts, small=["decode"]
)


class Sam:
    def __init__(self, device: str) -> None:
        self._encode, self._decode, self._recall, self._remember = SAM.load(device)

    def encode(self, window: Array) -> Features:
        return self._encode(window)

    def _proposals(self, features: Features, alone: bool, points: Array, labels: Sequence[int]) -> list[MaskProposal]:
        prompt = np.array([alone], np.float32), np.asarray(points, np.float32), np.array(labels, np.int64)
        logits, qualities, pointers, (presence,) = self._decode(*features, *prompt)
        return [
            MaskProposal(mask, float(quality), float(presence), pointer)
            for mask, quality, pointer in zip(logits, qualities, pointers, strict=True)
        ]

    def prompt(
        self, features: Features, points: Array, labels: Sequence[int], several: bool = True
    ) -> list[MaskProposal]:
        """The masks that points (P, 2) of the window may mean: three of growing reach, or one."""
        lone, *three = self._proposals(features, True, points, labels)
        if several:
            return three
        return [lone if (lone.logits > 0.05).sum() >= STABLE * (lone.logits > -0.05).sum() else _best(three)]

    def follow(
        self, features: Features, prompted: Sequence[Memory], recent: Sequence[Memory], near: Array
    ) -> list[MaskProposal]:
        """Three masks of the remembered object, likely within a mask. `recent` runs from the latest frame back."""
        memories = [*prompted, *recent]
        # The last time slot is that of prompted frames.
        slots = np.array([-1] * len(prompted) + list(range(len(recent))), np.int64)
        ages = np.where(slots < 0, len(recent) + 1, slots + 1).astype(np.float32)
        *kept, pointers = map(np.concatenate, zip(*(vars(one).values() for one in memories), strict=True))
        slots, (*finer, coarse) = slots.repeat([len(one.cells) for one in memories]), features
        places, lead, back = _thinned(near)
        asking = coarse.reshape(coarse.shape[1], -1).T[places], places, lead
        (recalled,) = self._recall(*asking, *kept, slots, pointers.reshape(len(memories), -1), ages)
        coarse = np.ascontiguousarray(recalled[back].T).reshape(coarse.shape)
        return self._proposals([*finer, coarse], False, np.zeros((1, 2)), [NO_POINT])[1:]

    def remember(self, features: Features, mask: Array, proposal: MaskProposal) -> Memory:
        """The memory of a (WINDOW, WINDOW) mask in 0..1."""
        (cells,), (places, lead, _) = self._remember(features[-1], mask.astype(np.float32)), _thinned(mask)
        return Memory(cells[places], places, lead, proposal.pointer)


load_sam = loaded_once(Sam)
