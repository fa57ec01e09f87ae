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
from mvhoi.vision.image import resize
from mvhoi.vision.rotations import along_rays, yaw_about

FIRST_SEED = 10**7  # Far above those that tests and benchmarks draw.
PACKSHOTS, CLOSE_UPS, MORE_GLOVES = 0.14, 0.65, 0.15  # Shares of the stills.
SURFACE = 128  # The side at which normals and depth are kept.
Batch = dict[str, torch.Tensor]


def _box(still: Still, distance: float) -> dict[str, Array]:
    """As `BOX_PARTS` describes them. A product that nobody holds is singled out only by a window that is round it."""
    pose = np.eye(4) if still.pose is None else still.pose
    (x, y, z), (width, height, depth) = pose[:3, 3], still.extent
    reach, zoom = np.linalg.norm(pose[:3, 3]) + 1e-6, still.focal / WINDOW / max(-z, 0.02)
    across, up, front, vertical = along_rays(np.vstack([pose[:3, :3].T, still.up]), pose[:3, 3] - (0, 0, 1e-6))
    angle = yaw_about(up, front if width > depth else across)
    flatness = np.tanh(4 * abs(width - depth) / (width + depth)) * (not still.round)
    faces = not still.round
    return {
        "centre": np.r_[(still.centre + 0.5) / WINDOW + (x * zoom, -y * zoom), (reach - distance) * zoom],
        "up": up,
        "facing": np.r_[np.cos(2 * angle), np.sin(2 * angle), np.cos(4 * angle), np.sin(4 * angle)]
        * (flatness, flatness, faces, faces),
        "size": np.log(np.array([height, max(width, depth), min(width, depth)]) * zoom),
        "vertical": vertical,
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
        made = [example(self._still(rng)) for _ in range(self.count)]
        return {name: torch.from_numpy(np.stack([one[name] for one in made])) for name in made[0]}


class Pool:
    """The latest examples, on the device. A GPU learns from a still far faster than the cores can draw one."""

    def __init__(self, size: int) -> None:
        self._size, self._added, self._kept = size, 0, Batch()

    def add(self, batch: Batch) -> None:
        self._kept = self._kept or {name: new.new_empty(self._size, *new.shape[1:]) for name, new in batch.items()}
        count = len(batch["picture"])
        places = (self._added + torch.arange(count, device=batch["picture"].device)) % self._size
        for name, new in batch.items():
            self._kept[name][places] = new
        self._added += count

    def draw(self, count: int) -> Batch:
        """Later ones are likelier, since the early ones have had more turns."""
        ages = torch.rand(count, device=self._kept["picture"].device) ** 1.5 * min(self._added, self._size)
        places = (self._added - 1 - ages.long()) % self._size
        return {name: kept[places] for name, kept in self._kept.items()}
