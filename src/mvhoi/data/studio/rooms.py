"""Rooms, furniture, tables and the products that stand about on them."""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.finishes import plastic, trim
from mvhoi.data.studio.mesh import Item, Material, Mesh, rigid, rotation
from mvhoi.data.studio.products import Model, stock
from mvhoi.data.studio.solids import arc, box, cylinder, ellipsoid, panel, tube
from mvhoi.data.studio.tailoring import FIRST_PROP
from mvhoi.data.studio.textures import VARIANTS, artwork, colour, fabric, masonry, weave, wood

FLOOR, CEILING = -1.3, 1.5  # metres from the shoulders
STOCK, FURNITURE = 300, 200  # how many products and pieces there are to choose from


def surface(rng: Generator, weights: tuple[float, ...], photos: Path | None = None) -> Material:
    """Paint, wood, masonry, cloth or a picture, by these weights."""
    number, gloss = int(rng.integers(VARIANTS)), rng.uniform(0, 0.5)
    match rng.choice(5, p=np.array(weights) / sum(weights)):
        case 0:
            return Material(colour(rng, 0.15), gloss=gloss, mottle=rng.uniform(0.002, 0.02), grain=0.5)
        case 1:
            return Material(texture=wood(number), gloss=gloss)
        case 2:
            return Material(texture=masonry(number), gloss=gloss)
        case 3:
            cloth = Material(colour(rng, 0.3), weave(number), 0, bump=rng.uniform(0, 0.3), grain=0.6)
            return cloth if rng.random() < 0.5 else replace(cloth, colour=(1, 1, 1), texture=fabric(number))
    return Material(texture=artwork(number, photos), gloss=0)


def _shelves(rng: Generator) -> list[Mesh]:
    width, finish, gap = rng.uniform(0.3, 0.7), surface(rng, (1, 1, 0, 0, 0)), rng.uniform(0.28, 0.42)
    levels = np.arange(FLOOR + 0.5, rng.uniform(0.2, 0.9), gap)
    parts = [box((width, 0.012, 0.14), finish, tile=0.8).moved((0, y, 0.14)) for y in levels]
    if rng.random() < 0.7:
        tall = (levels[-1] - FLOOR) / 2
        parts += [box((0.012, tall, 0.14), finish, tile=0.8).moved((x, FLOOR + tall, 0.14)) for x in (-width, width)]
        parts.append(panel((width, tall), finish).moved((0, FLOOR + tall, 0.01)))
    for y in levels:  # Books and boxes share one picture, and so one mesh.
        edges = np.cumsum(rng.uniform(0.02, rng.choice([0.06, 0.2]), 30)) - width
        row = []
        for left, right in pairwise(edges[edges < width * rng.uniform(-0.5, 1)]):
            tall = gap * rng.uniform(0.2, 0.42)
            row.append(
                box((0.47 * (right - left), tall, 0.08), plastic(rng, 0.3)).moved(((left + right) / 2, y + tall, 0.13))
            )
        if row:
            parts.append(
                merged(row, Material(texture=artwork(int(rng.integers(VARIANTS))) if rng.random() < 0.5 else weave(0)))
            )
    return parts


def merged(meshes: list[Mesh], material: Material) -> Mesh:
    """One mesh of this material, which keeps each part's colour."""
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)], dtype=np.int32)
    parts = [
        (m.vertices, m.normals, m.faces + start, m.uv, np.broadcast_to(m.material.colour, m.vertices.shape))
        for m, start in zip(meshes, starts, strict=False)
    ]
    vertices, normals, faces, uv, colours = map(np.concatenate, zip(*parts, strict=True))
    return Mesh(vertices, normals, faces, uv, replace(material, colour=colours.astype(np.float32)))


def _plant(rng: Generator) -> list[Mesh]:
    top, green, size = rng.uniform(-0.7, 0.1), rng.uniform((0.12, 0.3, 0.1), (0.35, 0.5, 0.25)), rng.uniform(0.04, 0.12)
    leaf = cylinder(size, 0, 0.002, Material(), depth=rng.uniform(0.15, 0.6), squareness=1.4, sides=8)
    leaves = [
        replace(leaf, material=Material(green * rng.uniform(0.6, 1.4))).moved(
            rng.normal((0, top + 0.25, 0.3), (0.13, 0.18, 0.1)), rotation(rng.normal(0, 1.5, 3))
        )
        for _ in range(60)
    ]
    return [merged(leaves, Material(gloss=0.4)), cylinder(0.09, FLOOR, top, trim(rng), 1.3).moved((0, 0, 0.3))]


@cache
def furniture(number: int, photos: Path | None) -> list[Mesh]:
    """A piece that stands against a wall at z = 0."""
    rng = np.random.default_rng([8, number])
    half, height = rng.uniform((0.15, 0.15), (0.5, 0.45)), rng.uniform(-0.3, 0.5)
    match rng.choice(6, p=[0.27, 0.23, 0.17, 0.12, 0.13, 0.08]):
        case 0:
            return _shelves(rng)
        case 1:  # A picture, a screen or a window.
            picture = Material(
                np.full(3, rng.choice([0.15, 1, 1, 1.6])), artwork(int(rng.integers(VARIANTS)), photos), 0.5
            )
            return [
                box((*(half + 0.025), 0.02), trim(rng)).moved((0, height, 0.02)),
                panel(half, picture).moved((0, height, 0.042)),
            ]
        case 2:  # Drawers or cupboards.
            finish, knob, rows = (
                surface(rng, (1, 1, 0, 0, 0)),
                trim(rng),
                np.arange(FLOOR + half[1], height, 2 * half[1] + 0.008),
            )
            doors = [box((*half, 0.2), finish, 0.005, 0.8).moved((0, y, 0.2)) for y in rows]
            return doors + [box((0.06, 0.008, 0.015), knob).moved((0, y, 0.41)) for y in rows]
        case 3:
            return _plant(rng)
        case 4:  # A sofa or a curtain.
            cloth = surface(rng, (0, 0, 0, 1, 0))
            if rng.random() < 0.5:
                return [
                    merged(
                        [
                            cylinder(0.05, FLOOR, CEILING, cloth, sides=8).moved((x, 0, 0.04))
                            for x in np.arange(-half[0], half[0], 0.08)
                        ],
                        cloth,
                    )
                ]
            return [box((0.3, 0.5, 0.15), cloth, 0.09, 0.4).moved((x, FLOOR + 0.5, 0.2)) for x in (-0.58, 0, 0.58)]
    shade = ellipsoid(half[[0, 1, 0]] * 0.45, trim(rng), rng.uniform(2, 5)).moved((0, height, 0.25))
    return [shade, cylinder(0.014, FLOOR, height, trim(rng)).moved((0, 0, 0.25))]


def room(rng: Generator, eye: Array, subject: Array, photos: Path | None) -> list[Item]:
    """Four walls round the person and the camera, furnished where the camera looks."""
    heading = np.arctan2(*(eye - subject)[[0, 2]]) + rng.normal(0, 0.3)
    frame, far = rigid(rotation((0, heading, 0)), subject * (1, 0, 1)), rng.uniform(0.95, 2.4)
    wall, items = surface(rng, (6, 1, 1.5, 1, 1.7), photos), []
    reaches = far, rng.uniform(1.6, 3), 4.5, rng.uniform(1.6, 3)
    for quarter, reach in enumerate(reaches):
        pose = frame @ rigid(rotation((0, quarter * np.pi / 2, 0))) @ rigid(offset=(0, 0, -reach))
        items.append(
            Item(
                panel((5, 1.5), wall, np.array([10, 3]) / rng.uniform(0.8, 2.8)).moved((0, 0.1, 0)),
                pose,
                casts_shadow=False,
            )
        )
        for x in rng.permutation(np.arange(-2.0, 2.1, 0.8))[
            : rng.choice([0, 3, 5, 6, 6]) if quarter == 0 else quarter % 2
        ]:
            place = pose @ rigid(offset=(x + rng.normal(0, 0.2), 0, rng.uniform(0, 0.03)))
            items += [Item(mesh, place, casts_shadow=False) for mesh in furniture(int(rng.integers(FURNITURE)), photos)]
    if rng.random() < 0.35:  # A shelf of products behind the presenter.
        pose = frame @ rigid(offset=(0, rng.uniform(-0.5, 0.3), 0.5 - far))
        items.append(
            Item(
                box((1.2, 0.015, 0.12), surface(rng, (1, 1, 0, 0, 0)), tile=0.8).moved((0, -0.015, 0)),
                pose,
                casts_shadow=False,
            )
        )
        for number, x in enumerate(rng.permutation(np.arange(-1.1, 1.1, 0.14))[: rng.integers(3, 12)]):
            model = stock(int(rng.integers(STOCK)))
            items += model.items(pose @ rigid(offset=(x, model.extent[1], 0)), Label.OBJECT, 100 + number)
    ground = surface(rng, (1, 3, 3, 1, 1), photos)
    for height, finish in ((FLOOR, ground), (CEILING, Material((0.9, 0.9, 0.9)))):
        pose = frame @ rigid(rotation((-np.pi / 2, 0, 0)), (0, height, 0))
        items.append(Item(panel((5, 5), finish, (9, 9)), pose, casts_shadow=False))
    return items


def standing(rng: Generator, model: Model, upright: bool) -> tuple[Array, float]:
    """A rotation in which the object can rest, and the height of its centre above the support."""
    lies = not upright and model.extent[1] > model.extent[2] and (model.extent[2] < 0.012 or rng.random() < 0.2)
    turn = rotation((0, rng.normal(0, 1.2), 0)) @ rotation((-np.pi / 2 * lies, 0, 0))
    return turn, float(model.extent[2 if lies else 1])


def table(
    rng: Generator, height: float, twin: Model | None, keep_clear: list[tuple[Array, float]], photos: Path | None
) -> list[Item]:
    """A table before the person, with clutter and twins that stay out of the spheres `keep_clear`."""
    half, finish = rng.uniform((0.45, 0.36), (1, 0.6)), surface(rng, (3, 4, 2, 1.3, 0.7), photos)
    centre = np.array([rng.normal(0, 0.08), height, 0.17 + half[1]])
    top = box((half[0], 0.018, half[1]), finish, 0.005, rng.uniform(0.35, 1)).moved((0, -0.018, 0))
    leg = cylinder(0.025, FLOOR - height, -0.03, trim(rng), sides=10)
    items = [Item(top, rigid(offset=centre))] + [
        Item(leg, rigid(offset=centre + 0.85 * np.array([x * half[0], 0, z * half[1]])))
        for x in (-1, 1)
        for z in (-1, 1)
    ]
    for _ in range(rng.choice([0, 0, 1, 2])):  # Mats, papers and cables.
        flat = box(rng.uniform((0.08, 0.0003, 0.08), (0.2, 0.001, 0.16)), surface(rng, (1, 1, 0, 1, 2), photos))
        cable = tube(arc(rng.uniform(0.1, 0.25), rng.uniform(0.1, 0.25), 0, 200), 0.003, plastic(rng, 0)).moved(
            rotation=rotation((np.pi / 2, 0, 0))
        )
        items.append(
            Item(
                flat if rng.random() < 0.7 else cable,
                rigid(rotation((0, rng.uniform(0, 6), 0)), centre + rng.uniform(-0.25, 0.25, 3) * (1, 0, 0.5)),
            )
        )
    twins = [twin] * int(rng.integers(1, 4)) if twin else []
    taken, near = list(keep_clear), keep_clear[0][0]
    for number, model in enumerate(
        twins + [stock(int(n)) for n in rng.integers(STOCK, size=rng.choice([0, 2, 5, 12]))]
    ):
        turn, lift = standing(rng, model, model is twin and model.extent[2] > 0.012)
        radius = float(np.linalg.norm((np.abs(turn) @ model.extent)[::2]))
        for _ in range(4):
            place = rng.normal(near, 0.18 if model is twin else 0.3) * (1, 0, 1) + (0, height + lift, 0)
            on_top = (np.abs(place - centre)[::2] < half - 0.5 * radius).all()
            if on_top and all(
                np.hypot(*(place - at)[::2]) > radius + size or at[1] - size > height + 2 * lift for at, size in taken
            ):
                items += model.items(rigid(turn, place), Label.OBJECT, FIRST_PROP + number)
                taken.append((place, radius))
                break
    return items
