"""Loading the light motion encoder for inference. The shipped one needs no PyTorch on a CPU."""

from pathlib import Path
from typing import TYPE_CHECKING

from mvhoi.core.errors import needing_extra
from mvhoi.core.parallel import loaded_once
from mvhoi.models.graphs import Network
from mvhoi.models.motion.reader import MotionReader
from mvhoi.models.weights import MOTION_FILE, SHIPPED, Source

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part


def _parts(weights: Path) -> dict[str, "Part"]:
    from mvhoi.models.motion.loading import light_encoder

    return light_encoder("cpu", weights).parts()


MOTION = Network(("see", "compare"), lambda: [SHIPPED / MOTION_FILE], _parts)
_shipped = loaded_once(lambda device: MotionReader(*MOTION.load(device)))


def load_reader(device: str, source: Source | None = None) -> MotionReader:
    """The shipped encoder, or the one in a file, a folder or a hub repository."""
    if source is None:
        return _shipped(device)
    with needing_extra("mdop"):
        from mvhoi.models.motion.loading import light_encoder

    return light_encoder(device, source).reader()
