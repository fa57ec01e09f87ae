"""Cutting skin, garments and hair out of the body's mesh."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.sparse import csr_array

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.body import Skinned, below, bone, template
from mvhoi.data.studio.mesh import Material, Mesh
from mvhoi.vision.meshes import vertex_normals
from mvhoi.vision.rotations import unit

LEFT_HAND, RIGHT_HAND, PRODUCT, PERSON, FIRST_PROP = range(1, 6)  # instance ids
HANG_STEP, HANG_SLOPE = 0.03, 0.12  # metres between rows of the torso's outline; how fast cloth falls back inwards


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Fields over the vertices of the mean body."""

    normals: Array
    arm: Array  # the share of the skinning weight that is on an arm
    head: Array  # and on the head
    reach: Array  # along an arm: 0 at the shoulder, 1 at the elbow, 2 at the wrist; -0.3 off it
    drape: Array  # (V, 3) metres, from the skin to cloth stretched over its hollows
    cloth_uv: Array  # (V, 2) metres


@cache
def anatomy() -> Anatomy:
    base = template()
    points, faces = base["vertices"], base["faces"]
    normals = vertex_normals(points, faces)
    arms, skull = below(bone("upperarm01", 0)) | below(bone("upperarm01", 1)), below(bone("neck03"))
    arm, head = ((part[base["bones"]] * base["weights"]).sum(1) for part in (arms, skull))
    left = np.c_[np.abs(points[:, 0]), points[:, 1:]]
    shoulder, elbow, wrist = (base["joints"][bone(name, 0)] for name in ("upperarm01", "lowerarm01", "wrist"))
    upper, lower = ((left - a) @ (b - a) / np.square(b - a).sum() for a, b in ((shoulder, elbow), (elbow, wrist)))
    reach = np.where((left - elbow) @ (unit(elbow - shoulder) + unit(wrist - elbow)) > 0, 1 + lower, upper)
    reach = -0.3 + (reach + 0.3) * np.minimum(2 * arm, 1)

    edges = csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())))
    cloth = points.copy()
    for _ in range(150):  # Laplacian smoothing, which may not sink far into the body.
        cloth = (cloth + edges @ cloth / np.maximum(edges.sum(1), 1)[:, None]) / 2
        cloth -= normals * np.minimum(((cloth - points) * normals).sum(1) + 0.003, 0)[:, None]
    drape = normals * ((cloth - points) * normals).sum(1, keepdims=True) * (reach < 1.8)[:, None]
    round_arm = left @ unit(np.cross(wrist - shoulder, (0.5, 0.5, 0.7)))
    across = (1 - arm) * (
        points[:, 0] + 0.4 * np.sign(points[:, 0]) * (0.1 - points[:, 2]) * np.minimum(left[:, 0] / 0.15, 1)
    ) + arm * round_arm
    return Anatomy(normals, arm, head, reach, drape, np.c_[across, 0.25 * reach * arm - points[:, 1] * (1 - arm)])


def draped(vertices: Array) -> Array:
    """Where cloth lies on this body: smoothed over its muscles, and hanging from the chest and shoulder blades."""
    shape = anatomy()
    points, mean = vertices + shape.drape, template()["vertices"]
    torso = np.flatnonzero((shape.arm < 0.3) & (mean[:, 1] < 0) & (mean[:, 1] > -0.6))
    x, y, z = (points[torso] - (0, 0, 0.02)).T
    radius, cells = np.hypot(x, z), np.array([-y / HANG_STEP, (np.arctan2(np.abs(x), z) / np.pi) * 11])
    outline = np.zeros((int(cells[0].max()) + 2, 12))
    np.maximum.at(outline, tuple(cells.round().astype(int).clip(0)), radius)
    for row in range(1, len(outline)):
        outline[row] = np.maximum(outline[row], outline[row - 1] - HANG_SLOPE * HANG_STEP)
    hanging = map_coordinates(gaussian_filter(outline, 0.7), cells, order=3, mode="nearest")
    share = ((-0.03 - y) / 0.08).clip(0, 1) * (1 - shape.arm[torso] / 0.3) * ((y + 0.6) / 0.1).clip(0, 1)
    points[torso, ::2] += ((hanging / radius - 1) * share)[:, None] * np.c_[x, z]
    return points


def _used(faces: Array, count: int) -> tuple[Array, Array]:
    """The vertices that faces use, and the faces numbered by those."""
    used = np.zeros(count, bool)
    used[faces.ravel()] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[faces]


def corners(flags: Array) -> Array:
    """For each face, how many of its vertices are flagged."""
    faces, counts = template()["faces"], flags.view(np.uint8)
    return counts[faces[:, 0]] + counts[faces[:, 1]] + counts[faces[:, 2]]


def patch(
    points: Array, normals: Array, chosen: Array, colours: Array, material: Material, label: Label, instance: int
) -> Skinned:
    """The chosen faces of the body, with its own texture coordinates."""
    base = template()
    kept, faces = _used(base["faces"][chosen], len(points))
    mesh = Mesh(points[kept], normals[kept], faces, base["uv"][chosen], replace(material, colour=colours[kept]))
    return Skinned(mesh, base["bones"][kept], base["weights"][kept], label, instance)


def cut(
    points: Array, inside: Array, uv: Array, material: Material, label: Label = Label.CLOTHING, instance: int = PERSON
) -> Skinned:
    """The part of a surface over the body where the field `inside` is positive, its edge drawn in to the zero line."""
    base = template()
    faces = base["faces"][corners(inside > 0) > 0]
    start, end = np.r_[faces.ravel(), faces.ravel()], np.r_[faces[:, [1, 2, 0]].ravel(), faces[:, [2, 0, 1]].ravel()]
    crossing = (inside[start] <= 0) & (inside[end] > 0)
    start, end = start[crossing], end[crossing]
    share, values = (inside[start] / (inside[start] - inside[end]))[:, None], np.c_[points, uv]
    values[start] += share * (values[end] - values[start])
    kept, faces = _used(faces, len(points))
    values = values[kept]
    return Skinned(
        Mesh.of(values[:, :3], faces, values[:, 3:][faces], material),
        base["bones"][kept],
        base["weights"][kept],
        label,
        instance,
    )
