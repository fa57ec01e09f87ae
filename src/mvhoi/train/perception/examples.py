"""Generated stills, with their labels in the form that the head gives."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from mvhoi.core.types import WINDOW, Array, Label
from mvhoi.data.studio.stills import make_packshot, make_still
from mvhoi.data.studio.truth import Still
from mvhoi.train.pool import Batch, stacked
from mvhoi.vision.image import resize
from mvhoi.vision.rotations import along_rays, yaw_about

FIRST_SEED = 10**7  # Far above those that tests and benchmarks draw.
PACKSHOTS, CLOSE_UPS, MORE_GLOVES = 0.14, 0.65, 0.15  # Shares of the stills.
SURFACE = 128  # The side at which normals and depth are kept.


def facing_label(axes: Array, extent: Array, is_round: bool) -> Array:
    """Of a product whose x, y and z are the rows of `axes`."""
    (across, up, front), (width, _, depth) = axes, extent
    angle, flatness = (
        yaw_about(up, front if width > depth else across),
        np.tanh(4 * abs(width - depth) / (width + depth)),
    )
    waves = np.r_[np.cos(2 * angle), np.sin(2 * angle), np.cos(4 * angle), np.sin(4 * angle)]
    return waves * (flatness, flatness, 1, 1) * (not is_round)


def _box(still: Still, distance: float) -> dict[str, Array]:
    """As `BOX_PARTS` describes them. A product that nobody holds is singled out only by a window that is round it."""
    pose = np.eye(4) if still.pose is None else still.pose
    (x, y, z), (width, height, depth) = pose[:3, 3], still.extent
    reach, zoom = np.linalg.norm(pose[:3, 3]) + 1e-6, still.focal / WINDOW / max(-z, 0.02)
    axes = along_rays(np.vstack([pose[:3, :3].T, still.up]), pose[:3, 3] - (0, 0, 1e-6))
    return {
        "centre": np.r_[(still.centre + 0.5) / WINDOW + (x * zoom, -y * zoom), (reach - distance) * zoom],
        "up": axes[1],
        "facing": facing_label(axes[:3], still.extent, still.round),
        "size": np.log(np.array([height, max(width, depth), min(width, depth)]) * zoom),
        "vertical": axes[3],
        "metres": -np.log([zoom]),
        "round": np.array([still.round]),
        "resting": np.array([still.resting]),
        "singled_out": np.array([still.holding.any() or still.cropped]),
    }


def example(still: Still) -> dict[str, Array]:
    """Lengths are in sides of the window. Depths and normals are along each pixel's ray, so no lens need be known."""
    assert still.amodal is not None
    step = np.s_[1::3, 1::3]
    points, near = still.points[step], (still.hand | still.product)[step]
    ranges, joint_ranges = np.linalg.norm(points, axis=2), np.linalg.norm(still.joints_3d, axis=2) + 1e-3
    distance = float(np.median(ranges[near])) if near.any() else 1.0
    behind = joint_ranges / joint_ranges.mean(1, keepdims=True) - 1
    normals = along_rays(resize(still.normals, SURFACE), points - (0, 0, 1e-6))
    left, top, width, height = cv2.boundingRect(still.valid.view(np.uint8))
    numbers = _box(still, distance) | {
        "joints": (np.dstack([still.joints + 0.5, behind * still.focal]) / WINDOW).clip(-1, 2),
        "frame": np.array([(left, top), (left + width, top + height)]) / WINDOW,
        "cropped": np.array([still.cropped]),
    }
    owners = np.where(still.instances > 3, 0, still.instances)  # Either hand, or the product.
    return {name: np.asarray(value, np.float32) for name, value in numbers.items()} | {
        "picture": still.picture,
        "labels": (still.classes | owners << 3 | still.amodal[..., 0] << 5 | still.amodal[..., 1] << 6),
        "normals": np.rint(127 * normals.clip(-1, 1)).astype(np.int8),
        "depth": ((ranges / distance - 1) * still.focal / WINDOW).clip(-2, 2).astype(np.float16),
    }


def unpacked(labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """One-hot classes, the left hand, right hand and product, and the two amodal masks: each (B, C, H, W) bool."""
    labels, numbers = labels[:, None], torch.arange(len(Label), device=labels.device, dtype=torch.uint8)[:, None, None]
    return labels & 7 == numbers, labels >> 3 & 3 == numbers[1:4], labels >> 5 + numbers[:2] & 1 == 1


@dataclass(frozen=True)
class NewExamples:
    count: int
    scans: Path | None = None
    photos: Path | None = None

    def _still(self, rng: Generator) -> Still:
        seed = FIRST_SEED + int(rng.integers(2**62))
        if rng.random() < PACKSHOTS:
            return make_packshot(seed, WINDOW, self.scans, photos=self.photos)
        gloves = str(rng.choice(["latex", "nitrile", "fabric"])) if rng.random() < MORE_GLOVES else None
        return make_still(seed, WINDOW, self.scans, photos=self.photos, gloves=gloves, cropped=rng.random() < CLOSE_UPS)

    def __call__(self, rng: Generator) -> Batch:
        return stacked([example(self._still(rng)) for _ in range(self.count)])
