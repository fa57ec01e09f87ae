"""A dressed person."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.body import Body, Skinned, bone, outwards, template
from mvhoi.data.studio.mesh import Material, Texture
from mvhoi.data.studio.tailoring import LEFT_HAND, PERSON, anatomy, corners, cut, patch
from mvhoi.data.studio.textures import colour, weave
from mvhoi.data.studio.wardrobe import clothes, hair_colour, headwear, jewellery
from mvhoi.vision.meshes import vertex_normals

# The albedo of skin, from the lightest tone to the darkest.
TONES = np.array(
    [
        (242, 216, 203), (234, 198, 180), (226, 184, 160), (214, 170, 138), (198, 150, 118),
        (176, 128, 96), (150, 104, 76), (122, 82, 60), (94, 63, 48), (66, 46, 38),
    ]
) / 255  # fmt: skip
PALM, NAIL = np.array([0.9, 0.69, 0.6]), np.array([0.92, 0.72, 0.68])
GLOVES = {
    "latex": [(0.93, 0.9, 0.8), (0.95, 0.95, 0.95), (0.95, 0.8, 0.2)],
    "nitrile": [(0.3, 0.52, 0.88), (0.14, 0.14, 0.15), (0.5, 0.4, 0.8)],
}
GLOVE_SHARE = 0.08


@dataclass(frozen=True, eq=False)
class Person:
    body: Body
    parts: tuple[Skinned, ...]
    tone: int  # an index into TONES
    gloves: str  # "latex", "nitrile", "fabric", or "" for none


@cache
def skin_texture() -> Texture:
    return Texture.of(cv2.imdecode(template()["texture"], cv2.IMREAD_UNCHANGED))


def _complexion(rng: Generator, body: Body, skin: Array, hair: Array) -> Array:
    """Each vertex's colour: paler palms, uneven tan, white eyes and perhaps a beard."""
    base = template()
    palm = skin + (PALM - skin) * rng.uniform(0.35, 0.65)
    colours = skin + (palm - skin) * base["palm"][:, None]
    colours *= 1 + np.sin(base["vertices"] @ rng.normal(0, 40, (3, 2)).astype(np.float32)) @ rng.normal(
        (0.012, 0.02, 0.02), 0.006, (2, 3)
    )
    if not body.female and rng.random() < 0.4:
        x, y, z = (base["vertices"] - base["joints"][bone("eye", 0)] * (0, 1, 1)).T
        beard = ((0.45 * np.abs(x) - 0.052 - y) / 0.012).clip(0, 1) * ((z + 0.07) / 0.02).clip(0, 1) * anatomy().head
        colours += (0.7 * hair - colours) * (beard * rng.uniform(0.25, 0.9))[:, None]
    colours[base["eyeball"]] = 0.8
    return colours.astype(np.float32)


def _glove(rng: Generator, kind: str) -> Material:
    if kind == "fabric":
        return Material(colour(rng, 0.3), weave(int(rng.integers(20))), 0, mottle=0.05, bump=0.2)
    return Material(rng.choice(GLOVES[kind]), gloss=rng.uniform(0.3, 0.6), bump=0.15, grain=0.7)


def make_person(rng: Generator, tone: int | None = None, gloves: str | None = None, headless: bool = False) -> Person:
    """`headless` leaves room for a camera in place of the eyes. Giving `tone` or `gloves` changes nothing else."""
    body, shape, base = Body.random(rng), anatomy(), template()
    drawn = int(rng.integers(len(TONES))), str(rng.choice([*GLOVES, "fabric"])) * (rng.random() < GLOVE_SHARE)
    tone, gloves = drawn[0] if tone is None else tone, drawn[1] if gloves is None else gloves
    skin, hair = TONES[tone] * rng.uniform(0.95, 1.03) * (1 + rng.normal(0, (0.01, 0.012, 0.03))), hair_colour(rng)
    colours, garments = _complexion(rng, body, skin, hair), clothes(rng, body, skin)
    nails = colour(rng, 0.75) if rng.random() < (0.4 if body.female else 0.02) else 0.4 * skin + 0.6 * NAIL
    material = Material(
        texture=skin_texture(),
        gloss=rng.uniform(0.15, 0.45),
        scatter=1,
        mottle=rng.uniform(0.012, 0.05),
        bump=rng.uniform(0.02, 0.1),
        grain=11,
        overlay=nails,
    )
    parts, covered = [garment for garment, _ in garments], np.max([inside for _, inside in garments], 0)
    bare_wrist = covered[np.abs(shape.reach - 1.75) < 0.03].max() < 0
    covered = covered > 0.015 + 0.07 * (shape.reach > 0.3)  # One can see some way up a sleeve.
    head = headwear(rng, body, hair)
    worn = [part for side in range(2) for part in jewellery(rng, body, side, bare_wrist)]
    parts += ([] if headless else head) + ([] if gloves else worn)

    normals, sides = (
        vertex_normals(body.vertices, base["faces"]),
        [base["vertices"][:, 0] * outwards(side) > 0 for side in range(2)],
    )
    own = rng.spawn(1)[0]
    if gloves:
        cuff, glove = shape.reach - own.uniform(1.7, 1.92), _glove(own, gloves)
        points = body.vertices + normals * 0.001
        parts += [
            cut(points, np.where(half, cuff, -1), shape.cloth_uv * 10, glove, Label.HAND, LEFT_HAND + side)
            for side, half in enumerate(sides)
        ]
        covered |= cuff > 0.05
    bare, forearm = corners(covered | (headless & (base["vertices"][:, 1] > 0.1))) < 3, corners(shape.reach > 1) > 1
    regions: list[tuple[Array, Material, Label, int]] = [
        (forearm & (corners(half) > 0), material, Label.HAND, LEFT_HAND + side) for side, half in enumerate(sides)
    ]
    regions.append((~forearm, replace(material, bump=0.02), Label.SKIN, PERSON))
    parts += [
        patch(body.vertices, normals, bare & faces, colours, finish, label, instance)
        for faces, finish, label, instance in regions
        if (bare & faces).any()
    ]
    return Person(body, tuple(parts), tone, gloves)
