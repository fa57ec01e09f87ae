"""Clothes, hair and jewellery."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.body import Body, Skinned, bone, template
from mvhoi.data.studio.finishes import metal, plastic, trim
from mvhoi.data.studio.mesh import Material, Mesh, basis, transform
from mvhoi.data.studio.prints import PRINTS, package
from mvhoi.data.studio.solids import arc, box, ellipsoid, loft, sheet, tube
from mvhoi.data.studio.tailoring import LEFT_HAND, PERSON, anatomy, cut, draped
from mvhoi.data.studio.textures import VARIANTS, colour, fabric, strands, weave
from mvhoi.vision.rotations import unit

HAIR = np.array(
    [(0.14, 0.12, 0.12), (0.3, 0.2, 0.15), (0.52, 0.34, 0.22), (0.92, 0.76, 0.52), (0.68, 0.3, 0.16), (0.8, 0.79, 0.78)]
)
Garment = tuple[Skinned, Array]  # with the field that is positive where it covers the body


def _garment(rng: Generator, cloth: Array, inside: Array, ease: Array, plain: Array, patterned: float) -> Garment:
    """`ease` is the gap in metres between skin and cloth."""
    shape, number = anatomy(), int(rng.integers(VARIANTS))
    points = cloth + shape.normals * ease[:, None]
    tile = rng.uniform(0.1, 0.4)
    material = Material(
        plain,
        weave(number),
        rng.choice([0, 0, 0.3]),
        mottle=0.01,
        bump=rng.uniform(0.15, 0.7),
        grain=tile / rng.uniform(0.4, 1),
    )
    if rng.random() < patterned:
        material = replace(
            material,
            colour=(1, 1, 1),
            texture=fabric(number) if rng.random() < 0.8 else package(int(rng.integers(PRINTS))),
        )
    return cut(points, inside, shape.cloth_uv / tile + 0.35, material), inside


def _top(rng: Generator, sleeve: float, hem: float, plunge: float) -> Array:
    shape, (x, y, z) = anatomy(), template()["vertices"].T
    dip = plunge * ((z + 0.03) / 0.09).clip(0, 1)
    neckline = np.minimum(
        0.1 - dip + (dip + 0.015) * (np.abs(x) / rng.uniform(0.065, 0.11)) ** rng.choice([1.2, 2, 3]), 0.125
    )
    cuffs = (
        0.25 * (sleeve - shape.reach)
        if sleeve > 0
        else np.maximum(rng.uniform(0.11, 0.15) - np.abs(x), -0.11 - y) - (shape.arm - 0.6).clip(0)
    )
    return np.minimum.reduce([neckline - y - 0.1 * shape.head + (shape.reach > 0.2), cuffs, y - hem + shape.arm])


def clothes(rng: Generator, body: Body, skin: Array) -> list[Garment]:
    shape, (x, y, z) = anatomy(), template()["vertices"].T
    sleeve = rng.choice(
        [0, rng.uniform(0.3, 0.8), rng.uniform(1, 1.6), rng.uniform(1.75, 2)], p=[0.08, 0.34, 0.15, 0.43]
    )
    hem, loose = rng.uniform(-0.52, -0.36), rng.uniform(0.003, 0.016)
    ease = 0.003 + loose * (0.6 + 0.6 * shape.arm) * ((0.1 - y) / 0.12).clip(0.1, 1) * (
        (2.15 - shape.reach) / 0.4
    ).clip(0, 1)
    waves = template()["vertices"] @ rng.normal(0, 45, (3, 4)).astype(np.float32)
    ease *= 1 + np.sin(waves + 2 * np.sin(waves[:, ::-1] / 2)) @ np.full(4, 0.18)
    plain = skin * rng.uniform(0.85, 1.1) * rng.normal(1, 0.04, 3) if rng.random() < 0.08 else colour(rng, 0.35)
    denim = np.array([0.25, 0.34, 0.48]) * rng.uniform(0.5, 1.5) if rng.random() < 0.4 else colour(rng, 0.1) * 0.8
    legs = np.minimum(hem + 0.03 - y, y + rng.choice([0.75, 2], p=[0.1, 0.9])) - shape.arm
    hanging = draped(body.vertices)
    plunge = rng.uniform(0.02, 0.16 if body.female else 0.07)
    top, garments = (
        _top(rng, sleeve, hem, plunge),
        [_garment(rng, body.vertices + shape.drape, legs, 0.002 + 0.012 * ((hem - y) / 0.2).clip(0, 1), denim, 0.1)],
    )
    if rng.random() < 0.25:
        opening = np.abs(x) - rng.uniform(-0.01, 0.07) - rng.uniform(0, 0.25) * (y + 0.25).clip(0) + (z < 0.02)
        jacket = np.minimum(_top(rng, rng.uniform(1.6, 1.95), hem - 0.04, 0.03), opening)
        garments.append(_garment(rng, hanging, jacket, ease + 0.007, colour(rng, 0.25), 0.25))
        top = np.minimum(top, 0.03 - jacket)
    if rng.random() < 0.35:  # A collar and cuffs, or a tie or a placket.
        edging = 0.03 - top if rng.random() < 0.6 else rng.uniform(0.015, 0.035) - np.abs(x) - (z < 0.03)
        garments.append(_garment(rng, hanging, np.minimum(top, edging), ease + 0.003, colour(rng, 0.3), 0.2))
    return [*garments, _garment(rng, hanging, top, ease, plain.clip(0, 1), 0.38)]


def hair_colour(rng: Generator) -> Array:
    return rng.choice(HAIR, p=[0.42, 0.25, 0.12, 0.1, 0.05, 0.06]) * rng.uniform(0.8, 1.1)


def _long_hair(rng: Generator, body: Body, centre: Array, radii: Array, material: Material) -> Skinned:
    """A curtain from the crown, parted round the face, that falls before and behind the shoulders."""
    opening, length = rng.uniform(0.75, 1.25), rng.uniform(0.1, 0.42)
    angle, down = np.linspace(opening, 2 * np.pi - opening, 48), np.linspace(1, 0, 16)[:, None]
    forward = (np.cos(angle) > rng.uniform(-0.4, 0.4)) * 1.0
    drop = down * (0.09 + length * rng.uniform(0.85, 1, 48)) - 0.09
    width = np.sqrt(1 - (np.minimum(drop, 0) / 0.097) ** 2) * (1 + rng.uniform(0, 1.2) * drop.clip(0, 0.2))
    width = width * (
        1 + rng.uniform(0, 0.05) * np.sin(drop * rng.uniform(40, 90) + 5 * angle) + rng.normal(0, 0.015, 48)
    )
    fallen = ((drop - 0.07) / 0.17).clip(0, 1)
    z = radii[2] * width * np.cos(angle) * (1 - fallen) + fallen * (0.115 * forward - 0.13 * (1 - forward))
    x = radii[0] * width * np.sin(angle) * (1 + fallen * forward * (0.45 - 1.1 * np.cos(angle)))
    points = centre + np.stack([x, -drop, z], -1)
    mesh = sheet(points, material, repeats=(2, 1))
    apart = np.ptp(forward[mesh.faces % 48], axis=1) * fallen.ravel()[mesh.faces].max(1) > 0.2
    mesh = Mesh.of(mesh.vertices, mesh.faces[~apart], mesh.uv[~apart], material)
    bones = np.tile(np.array([bone("head"), bone("spine01")], np.uint8), (fallen.size, 1))
    return Skinned(mesh, bones, np.c_[1 - fallen.ravel(), fallen.ravel()].astype(np.float32), Label.CLOTHING, PERSON)


def headwear(rng: Generator, body: Body, tint: Array) -> list[Skinned]:
    """Hair or a hat, and sometimes glasses."""
    base, shape, parts = template(), anatomy(), []
    x, y, z = (base["vertices"] - base["joints"][bone("eye", 0)] * (0, 1, 1)).T
    hairline = np.interp(
        z, [-0.125, -0.1, -0.075, -0.06, -0.035, -0.015], [-0.07, 0.012, 0.012, -0.01, 0.035, rng.uniform(0.035, 0.075)]
    )
    inside = y - hairline + rng.normal(0, 0.2) * x * (z > -0.03)
    material = Material(tint, strands(), rng.uniform(0.1, 0.45), mottle=0.08, bump=0.15, grain=2)
    hat, volume = rng.random() < 0.08, rng.uniform(0.004, 0.022)
    if body.female or rng.random() < 0.92:
        lift = 0.002 + volume * (inside / 0.03).clip(0, 1) * (1 + 0.2 * np.sin(90 * x + 70 * z))
        uv = np.c_[np.arctan2(np.abs(x), z + 0.07) / 2, 3 * y]
        parts.append(
            cut(
                body.vertices + shape.normals * lift[:, None],
                inside,
                uv,
                Material(colour(rng), weave(0), 0) if hat else material,
            )
        )
    skull, eye = body.vertices[y > 0.03], body.joints[bone("eye", 0)]
    centre, radii = (skull.min(0) + skull.max(0)) / 2, np.ptp(skull, axis=0) / 2 + 0.6 * volume + 0.004
    centre[1] = skull[:, 1].max() - 0.085
    extras = []
    if rng.random() < (0.72 if body.female else 0.06):
        parts.append(_long_hair(rng, body, centre, radii, material))
    elif body.female:
        extras.append(ellipsoid(np.full(3, 0.045), material).moved(centre + np.array([0, rng.uniform(0, 0.1), -0.09])))
    if rng.random() < 0.18:
        frame = trim(rng)
        extras += [
            tube(arc(0.026, 0.018, 0, 360), 0.0018, frame).moved(eye * (side, 1, 1) + (0, 0, 0.027)) for side in (-1, 1)
        ]
    return parts + [Skinned.fixed(mesh, bone("head"), Label.CLOTHING, PERSON) for mesh in extras]


def jewellery(rng: Generator, body: Body, side: int, bare_wrist: bool) -> list[Skinned]:
    """Rings, and a watch or a bracelet."""
    base, back, worn = template(), -body.hand_frames[side, :3, 2], []
    if rng.random() < 0.25:
        digit = rng.choice([1, 2, 3, 3, 3])
        joints = base["hands"][side, 1 + 4 * digit : 3 + 4 * digit]
        (start, end), sphere, width = body.joints[joints], body.rig.spheres[6 * digit], rng.uniform(0.0012, 0.003)
        centre, radius = transform(body.hand_frames[side], sphere[:3]) + 0.17 * (end - start), sphere[6]
        band = loft(
            [(0.8 * radius, -width), (radius + 0.0005, -width), (radius + 0.0005, width), (0.8 * radius, width)],
            metal(rng),
            sides=14,
        )
        worn.append((band.moved(centre, basis(end - start, back)), joints[0]))
    if bare_wrist and rng.random() < 0.25:
        _, elbow, wrist = body.arm(side)
        axes, centre = basis(wrist - elbow, back), wrist - 0.025 * unit(wrist - elbow)
        local = (body.vertices - centre) @ axes
        section = local[(np.abs(local[:, 1]) < 0.012) & (np.linalg.norm(local, axis=1) < 0.05)]
        centre, half = centre + axes @ ((section.min(0) + section.max(0)) / 2), np.ptp(section, axis=0) / 2 + 0.002
        width = rng.uniform(0.002, 0.011)
        pieces = [
            loft(
                [(0.8 * half[0], -width), (half[0], -width), (half[0], width), (0.8 * half[0], width)],
                trim(rng),
                half[2] / half[0],
                2.3,
            )
        ]
        if width > 0.006:
            pieces.append(box((0.017, 0.016, 0.005), plastic(rng, 0), 0.004).moved((0, 0, half[2] + 0.002)))
        worn += [(piece.moved(centre, axes), bone("lowerarm02", side)) for piece in pieces]
    return [Skinned.fixed(mesh, owner, Label.HAND, LEFT_HAND + side) for mesh, owner in worn]
