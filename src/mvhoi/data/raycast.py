"""A ray caster for unions of boxes, cones and ellipsoids.

It shares nothing with the `composite` renderer, so that a mistake cannot hide in both. The camera is a pinhole at
the origin, looking along -z.
"""

from dataclasses import dataclass

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import CUBE, Array

BOX, CONE, BALL = range(3)
NOTHING, PRODUCT, FINGER, ARM = range(4)
PART = np.dtype(
    [
        ("kind", "i8"),
        ("role", "i8"),
        ("centre", "f8", 3),
        ("axes", "f8", (3, 3)),  # columns: the half-length axes of the unit shape
        ("taper", "f8"),  # a cone's top radius over its bottom radius
        ("colour", "f8", 3),
        ("label", "i8"),  # the first of six label tiles, or -1
        ("gloss", "f8"),
    ]
)


@dataclass(frozen=True, eq=False)
class Light:
    direction: Array  # (3,) towards the lamp
    ambient: float
    colour: Array  # (3,)


def moved(parts: Array, rotation: Array, position: Array, scale: float = 1.0) -> Array:
    parts = parts.copy()
    parts["centre"] = scale * parts["centre"] @ rotation.T + position
    parts["axes"] = scale * rotation @ parts["axes"]
    return parts


def corners(parts: Array) -> Array:
    """(P, 8, 3): a box round each part."""
    wide = np.where((parts["kind"] == CONE)[:, None], np.maximum(parts["taper"], 1)[:, None] ** [1, 0, 1], 1)
    return (CUBE * wide[:, None]) @ parts["axes"].mT + parts["centre"][:, None]


@kernel()
def _slab(origin: float, way: float) -> tuple[float, float]:
    way = way if abs(way) > 1e-12 else 1e-12
    return -origin / way - 1 / abs(way), -origin / way + 1 / abs(way)


@kernel()
def _hit(kind: int, taper: float, o: Array, dx: float, dy: float, dz: float) -> float:
    """How far along a ray the unit shape begins, or infinity."""
    if kind == BOX:
        (x0, x1), (y0, y1), (z0, z1) = _slab(o[0], dx), _slab(o[1], dy), _slab(o[2], dz)
        near = max(x0, y0, z0)
        return near if near < min(x1, y1, z1) else np.inf
    if kind == BALL:
        a, b = dx * dx + dy * dy + dz * dz, o[0] * dx + o[1] * dy + o[2] * dz
        square = b * b - a * (o[0] ** 2 + o[1] ** 2 + o[2] ** 2 - 1)
        return (-b - np.sqrt(square)) / a if square > 0 else np.inf
    slope = (taper - 1) / 2
    radius, widening = 1 + slope * (o[1] + 1), slope * dy
    a, b = dx * dx + dz * dz - widening**2, o[0] * dx + o[2] * dz - radius * widening
    c = o[0] ** 2 + o[2] ** 2 - radius**2
    enter, leave = _slab(o[1], dy)
    if (a * enter + 2 * b) * enter + c <= 0:
        return enter
    if b * b <= a * c or a == 0:
        return np.inf
    side = (-b - np.sqrt(b * b - a * c)) / a
    return side if enter < side < leave else np.inf


def reach(parts: Array, origin: Array, way: Array) -> float:
    """How far along one ray the first part begins, or infinity."""
    inverses = np.linalg.inv(parts["axes"])
    return min(
        _hit(part["kind"], part["taper"], inverse @ (origin - part["centre"]), *(inverse @ way))
        for part, inverse in zip(parts, inverses, strict=True)
    )


@kernel()
def surface(kind: int, taper: float, x: float, y: float, z: float) -> tuple[float, float, float, int, float, float]:
    """At a point of a unit shape: its normal, its face (front, back, right, left, top, bottom), and where on that."""
    if (kind == BOX and abs(y) >= max(abs(x), abs(z))) or (kind == CONE and abs(y) > 0.9999):
        return 0.0, y, 0.0, 4 + (y < 0) if kind == BOX else -1, x, z
    if kind == BOX and abs(x) > abs(z):
        return x, 0.0, 0.0, 2 + (x < 0), -z * np.sign(x), -y
    if kind == BOX:
        return 0.0, 0.0, z, int(z < 0), x * np.sign(z), -y
    rise = y if kind == BALL else (1 - taper) / 2 * np.hypot(x, z)
    return x, rise, z, int(z < 0), np.arctan2(x * np.sign(z), abs(z)) / (np.pi / 2), -y


@kernel()
def _draw(
    parts: Array, inverses: Array, origins: Array, spans: Array, tiles: Array, xs: Array, ys: Array, lamp: Array
) -> tuple[Array, Array, Array]:
    depth, nearest = np.full((len(ys), len(xs)), np.inf), np.full((len(ys), len(xs)), -1)
    for p in range(len(parts)):
        m, o, kind, taper = inverses[p], origins[p], parts[p].kind, parts[p].taper
        for row in range(spans[p, 1], spans[p, 3]):
            for column in range(spans[p, 0], spans[p, 2]):
                x, y = xs[column], ys[row]
                dx, dy = m[0, 0] * x + m[0, 1] * y - m[0, 2], m[1, 0] * x + m[1, 1] * y - m[1, 2]
                t = _hit(kind, taper, o, dx, dy, m[2, 0] * x + m[2, 1] * y - m[2, 2])
                if 0 < t < depth[row, column]:
                    depth[row, column], nearest[row, column] = t, p
    picture, role = np.zeros((len(ys), len(xs), 4), np.float32), np.zeros((len(ys), len(xs)), np.uint8)
    at, normal, last = np.empty(3), np.empty(3), tiles.shape[1] - 1.001
    for row in range(len(ys)):
        for column in range(len(xs)):
            p = nearest[row, column]
            if p < 0:
                continue
            part = parts[p]
            for i in range(3):
                way = inverses[p, i, 0] * xs[column] + inverses[p, i, 1] * ys[row] - inverses[p, i, 2]
                at[i] = origins[p, i] + depth[row, column] * way
            nx, ny, nz, face, u, v = surface(part.kind, part.taper, at[0], at[1], at[2])
            for i in range(3):
                normal[i] = inverses[p, 0, i] * nx + inverses[p, 1, i] * ny + inverses[p, 2, i] * nz
            length = np.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2) + 1e-12
            facing = (normal[0] * lamp[0] + normal[1] * lamp[1] + normal[2] * lamp[2]) / length
            halfway = (facing + normal[2] / length) / np.sqrt(2 + 2 * lamp[2])
            shade, shine = lamp[3] + (1 - lamp[3]) * max(facing, 0.0), part.gloss * max(halfway, 0.0) ** 40
            u, v = min(max(u + 1, 0.0), 2.0) / 2 * last, min(max(v + 1, 0.0), 2.0) / 2 * last
            i, j, k = int(v), int(u), part.label + face
            for c in range(3):
                colour = part.colour[c]
                if part.label >= 0 and face >= 0:
                    upper = tiles[k, i, j, c] * (j + 1 - u) + tiles[k, i, j + 1, c] * (u - j)
                    lower = tiles[k, i + 1, j, c] * (j + 1 - u) + tiles[k, i + 1, j + 1, c] * (u - j)
                    colour = (upper * (i + 1 - v) + lower * (v - i)) / 255
                picture[row, column, c] = min((colour * shade + shine) * lamp[4 + c], 1.0)
            picture[row, column, 3], role[row, column] = 1, part.role
    return picture, role, depth


def draw(parts: Array, tiles: Array, light: Light, size: tuple[int, int], focal: float) -> tuple[Array, Array, Array]:
    """One ray a pixel. Returns premultiplied RGBA (H, W, 4), and each pixel's role and depth (H, W)."""
    box = corners(parts)
    pixels = np.array(size) / 2 + focal * box[..., :2] * (1, -1) / np.maximum(-box[..., 2:], 1e-3)
    spans = np.clip(np.c_[np.floor(pixels.min(1)), np.ceil(pixels.max(1))], 0, size * 2).astype(np.int64)
    xs, ys = ((np.arange(count) + 0.5 - count / 2) / focal for count in size)
    inverses = np.linalg.inv(parts["axes"])
    origins = -(inverses @ parts["centre"][..., None])[..., 0]
    return _draw(parts, inverses, origins, spans, tiles, xs, -ys, np.r_[light.direction, light.ambient, light.colour])


def part(
    kind: int,
    centre: Array | tuple[float, ...],
    half: Array | tuple[float, ...],
    colour: Array,
    *,
    taper: float = 1.0,
    label: int = -1,
    gloss: float = 0.0,
    role: int = PRODUCT,
) -> Array:
    """One upright part, as an array of length 1."""
    return np.array([(kind, role, centre, np.diag(half), taper, colour, label, gloss)], PART)


def limb(joints: Array, radii: Array, colour: Array, role: int, gloss: float = 0.0) -> Array:
    """A chain of cones through joints (J, 3), rounded at each."""
    parts = [part(BALL, at, (r, r, r), colour, role=role, gloss=gloss) for at, r in zip(joints, radii, strict=True)]
    for start, end, first, second in zip(joints, joints[1:], radii, radii[1:], strict=False):
        along = (end - start) / 2 + 1e-6
        across = np.linalg.svd(along[None])[2][1:] * first
        parts.append(part(CONE, (start + end) / 2, along, colour, taper=second / first, role=role, gloss=gloss))
        parts[-1]["axes"] = np.stack([across[0], along, across[1]], 1)
    return np.concatenate(parts)
