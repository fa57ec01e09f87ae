"""Loading the light motion encoder for inference. The shipped one needs no PyTorch on a CPU."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from mvhoi.models.graphs import load_graphs
from mvhoi.models.motion.reader import MotionReader
from mvhoi.models.weights import MOTION_FILE, SHIPPED, Source

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part


@cache
def _shipped(device: str) -> MotionReader:
    def parts() -> dict[str, "Part"]:
        from mvhoi.models.motion.loading import light_encoder

        return light_encoder("cpu", SHIPPED).parts()

    sources = SHIPPED / MOTION_FILE, Path(__file__).with_name("light.py")
    return MotionReader(*load_graphs(("see", "compare"), parts, sources, device))


def load_reader(device: str, source: Source | None = None) -> MotionReader:
    """The shipped encoder, or the one in a file, a folder or a hub repository."""
    if source is None:
        return _shipped(device)
    from mvhoi.models.motion.loading import light_encoder

    return light_encoder(device, source).reader()
