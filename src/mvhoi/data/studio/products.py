"""The things that hands hold: procedural products and scans."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio import containers, goods
from mvhoi.data.studio.mesh import Item, Material, Mesh, Texture, rotation
from mvhoi.vision.distance import Field, distance_field

# Each kind's builder, how often it is drawn, and whether it is round about y.
KINDS = {
    "box": (goods.carton, 5, False),
    "book": (goods.book, 1.5, False),
    "tablet": (goods.tablet, 1.5, False),
    "remote": (goods.remote, 1.2, False),
    "pen": (goods.pen, 1.2, True),
    "tool": (goods.tool, 1.5, False),
    "plush": (goods.plush, 1.3, False),
    "gadget": (goods.gadget, 2, False),
    "bulb": (goods.bulb, 0.6, True),
    "can": (containers.can, 1.2, True),
    "bottle": (containers.bottle, 4, True),
    "flask": (containers.flask, 2.5, False),
    "jar": (containers.jar, 1.2, True),
    "cup": (containers.cup, 2.5, True),
    "tube": (containers.squeeze_tube, 1, False),
    "pouch": (containers.pouch, 1.3, False),
}
HELD_OUT = ("mustard_bottle", "power_drill", "cracker_box", "mug")  # scans kept for testing
SCAN_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Model:
    """A rigid object, centred on its bounding box, with y up and its front towards +z."""

    kind: str
    meshes: tuple[Mesh, ...]
    extent: Array  # (3,) half its width, height and depth
    round: bool
    handle: Array | None = None  # a point inside a part that is made to be held

    @classmethod
    def of(cls, kind: str, meshes: list[Mesh], round: bool = False, handle: Array | None = None) -> Self:
        points = np.concatenate([mesh.vertices for mesh in meshes]).astype(float)
        centre = (points.min(0) + points.max(0)) / 2
        centred = tuple(mesh.moved(-centre) for mesh in meshes)
        return cls(kind, centred, np.ptp(points, axis=0) / 2, round, None if handle is None else handle - centre)

    def resized(self, scale: float) -> Self:
        meshes = [mesh.moved(scale=scale) for mesh in self.meshes]
        return self.of(self.kind, meshes, self.round, None if self.handle is None else self.handle * scale)

    @cached_property
    def field(self) -> Field:
        return distance_field(np.concatenate([mesh.vertices[mesh.faces] for mesh in self.meshes]), 0.02)

    @cached_property
    def points(self) -> Array:
        return np.concatenate([mesh.vertices for mesh in self.meshes])

    def items(self, pose: Array, label: Label, instance: int) -> list[Item]:
        return [Item(mesh, pose, label, instance) for mesh in self.meshes]


@cache
def load_scan(path: Path) -> Model:
    """A textured GLB in metres with y up, turned about y to fit its box most tightly."""
    import trimesh

    scan = trimesh.load(path, force="mesh")
    picture = cv2.resize(np.asarray(scan.visual.material.baseColorTexture.convert("RGB")), (1024, 1024))
    uv = scan.visual.uv[scan.faces] * (1, -1) + (0, 1)
    welded, index = np.unique(np.asarray(scan.vertices), axis=0, return_inverse=True)
    mesh = Mesh.of(welded, index.ravel()[scan.faces], uv, Material((1.1, 1.1, 1.1), Texture.of(picture), 0.35))
    angle = cv2.minAreaRect(np.ascontiguousarray(mesh.vertices[:, ::2]))[2]
    return Model.of(path.stem, [mesh.moved(rotation=rotation((0, np.radians(angle), 0)))])


@cache
def scans_in(folder: Path, held_out: bool = False) -> tuple[Path, ...]:
    return tuple(path for path in sorted(folder.glob("*.glb")) if (path.stem in HELD_OUT) == held_out)


def make_model(rng: Generator, kind: str | None = None, scans: tuple[Path, ...] = ()) -> Model:
    if kind is not None and kind not in KINDS:
        raise ValueError(f"Expected one of {', '.join(KINDS)}, not {kind!r}")
    if kind is None and scans and rng.random() < SCAN_SHARE:
        return load_scan(scans[rng.integers(len(scans))])
    weights = np.array([weight for _, weight, _ in KINDS.values()])
    kind = kind or str(rng.choice(list(KINDS), p=weights / weights.sum()))
    build, _, is_round = KINDS[kind]
    meshes, handle = build(rng)
    return Model.of(kind, meshes, is_round, handle)


@cache
def stock(number: int) -> Model:
    """One of the products that stand about in rooms."""
    return make_model(np.random.default_rng([7, number]))
