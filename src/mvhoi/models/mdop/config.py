"""MDOP's sizes."""

from dataclasses import dataclass, replace
from typing import Literal

MAX_REFERENCES = 8


@dataclass(frozen=True)
class MdopConfig:
    form: Literal["light", "authors"]  # of the motion encoder, the adapter and the head
    side: int  # of every view, in pixels
    width: int
    depth: int
    alternate_from: int  # from this block on, the odd ones attend across views
    taps: tuple[int, ...]  # the blocks that feed the head
    readout: int  # the block whose attention gives Eq. 3's weights
    learnt_cells: int  # the side of the learnt position grid
    head_width: int = 0  # the authors' form only
    head_stages: tuple[int, ...] = ()
    coordinates: bool = True  # whether it also predicts alpha and product coordinates


_SMALL = MdopConfig("authors", 266, 384, 12, 4, (5, 7, 9, 11), 9, 37, 64, (48, 96, 192, 384))
PRESETS = {
    "tiny": MdopConfig("light", 56, 128, 6, 2, (3, 5), 3, 4),
    "compact": MdopConfig("light", 126, 384, 12, 4, (5, 7, 9, 11), 9, 9),
    "da3-small": _SMALL,
    "da3-base": replace(_SMALL, width=768, head_width=128, head_stages=(96, 192, 384, 768)),
    "da3-large": MdopConfig("authors", 266, 1024, 24, 8, (11, 15, 19, 23), 19, 37, 256, (256, 512, 1024, 1024)),
}
