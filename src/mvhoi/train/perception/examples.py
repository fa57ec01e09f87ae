"""Generated stills with SAM's features of them. Those take most of the time, so each is kept on disk."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from mvhoi.core.types import WINDOW, Array, Label
from mvhoi.data.studio.stills import make_still
from mvhoi.data.studio.truth import Still
from mvhoi.media.files import whole_file
from mvhoi.models.sam import load_sam
from mvhoi.vision.image import resize

FIRST_SEED = 10**7  # Far above those that tests and benchmarks draw.
CUT_OFF = 0.3  # The share of close-ups that reach past the frame's edge.
LEVELS = "fine", "middle", "coarse"
Example = dict[str, Array]


def _in_frame(still: Still, rng: np.random.Generator) -> tuple[slice, slice]:
    """The rows and columns that a camera would have seen."""
    left, top, width, height = cv2.boundingRect(still.valid.view(np.uint8))
    margins = rng.integers(0, int(0.4 * WINDOW), 4) * (rng.random(4) < 0.35)
    margins *= still.cropped and rng.random() < CUT_OFF
    return np.s_[top + margins[0] : top + height - margins[1], left + margins[2] : left + width - margins[3]]


def _example(still: Still, rng: np.random.Generator) -> Example:
    rows, columns = part = _in_frame(still, rng)
    inside = np.zeros(still.valid.shape, bool)
    inside[part] = True
    # Beyond the frame, a window repeats the edge.
    padding = rows.start, WINDOW - rows.stop, columns.start, WINDOW - columns.stop
    picture = cv2.copyMakeBorder(still.picture[part], *padding, cv2.BORDER_REPLICATE)
    example = {
        "picture": resize(picture, WINDOW // 2),
        "inside": inside[::2, ::2],
        "classes": np.stack([resize((still.classes == label) * np.uint8(255), WINDOW // 2) for label in Label]),
        "instances": still.instances[4::8, 4::8],
        "normals": np.rint(127 * resize(still.normals, WINDOW // 4)).astype(np.int8),
        "depth": still.depth[2::4, 2::4],
        "joints": still.joints,
        "joint_depths": -still.joints_3d[..., 2],
        "focal": np.array([still.focal], np.float32),
    }
    for name, (features,) in zip(LEVELS, load_sam("cpu").encode(picture), strict=True):
        step = np.abs(features).max((1, 2)) / 127 + 1e-9
        example |= {name: np.rint(features.transpose(1, 2, 0) / step).astype(np.int8), f"{name}_step": step}
    return {name: np.ascontiguousarray(value) for name, value in example.items()}


@dataclass(frozen=True)
class Examples:
    folder: Path
    scans: Path | None = None
    photos: Path | None = None

    def __getitem__(self, number: int) -> Example:
        path = self.folder / str(number // 1000) / f"{number}.safetensors"
        try:
            return load_file(path)
        except (OSError, SafetensorError):
            still = make_still(FIRST_SEED + number, WINDOW, self.scans, photos=self.photos)
            example = _example(still, np.random.default_rng(number))
            with whole_file(path, overwrite=True) as partial:
                partial.write_bytes(save(example))
            return example
