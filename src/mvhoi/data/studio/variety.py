"""Odd products, for training: stretched, repainted, dented or joined, so that no list of kinds is learnt by heart."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from mvhoi.data.studio.finishes import glass, metal, printed, shell, trim
from mvhoi.data.studio.mesh import Material, Mesh, rotation
from mvhoi.data.studio.products import Model, make_model
from mvhoi.data.studio.solids import arc, box, ellipsoid, loft, panel, tube
from mvhoi.data.studio.textures import VARIANTS, artwork, colour, fabric, weave, wood
from mvhoi.vision.rotations import unit

LONGEST = 0.18  # Metres: half the length of the longest thing that one hand is given.


def _finish(rng: Generator) -> Material:
    number = int(rng.integers(VARIANTS))
    finishes = (
        glass(rng),
        metal(rng),
        printed(rng),
        Material(texture=(fabric, artwork, wood)[rng.integers(3)](number), gloss=rng.uniform(0, 0.6)),
        Material(colour(rng), weave(number), 0, mottle=0.1, bump=rng.uniform(0.2, 0.8), grain=1.5),
    )
    return finishes[rng.integers(len(finishes))]


def _framed(rng: Generator) -> list[Mesh]:
    """A picture frame, a tray or an open box."""
    half, rim, finish = rng.uniform((0.04, 0.05, 0.005), (0.1, 0.12, 0.025)), rng.uniform(0.002, 0.012), trim(rng)
    sides = [box((rim, *half[1:]), finish).moved((x * (half[0] - rim), 0, 0)) for x in (-1, 1)]
    ends = [box((half[0], rim, half[2]), finish).moved((0, y * (half[1] - rim), 0)) for y in (-1, 1)]
    back = box((*half[:2], 0.001), finish).moved((0, 0, -half[2]))
    return [*sides, *ends, back, panel(half[:2] - rim, shell(rng)).moved((0, 0, 0.002 - half[2]))]


def _turned(rng: Generator) -> list[Mesh]:
    """A vase, a kettle, a goblet or a lamp: any profile about an axis."""
    height, knots = rng.uniform(0.07, 0.22), rng.uniform(0.008, 0.05, rng.integers(3, 8))
    along = np.linspace(0, 1, 20)
    wall = np.c_[np.interp(along, np.linspace(0, 1, len(knots)), knots), height * along]
    split, sides = rng.integers(4, 17), int(rng.choice([28, 28, 8]))
    lower, upper = np.r_[[(0, 0)], wall[: split + 1]], np.r_[wall[split:], [(0, height)]]
    parts = [loft(profile, shell(rng, 0.2), sides=sides) for profile in (lower, upper)]
    handle = tube(arc(0.035, 0.3 * height), 0.006, trim(rng)).moved((0.8 * wall[10, 0], 0.55 * height, 0))
    return parts + [handle] * (rng.random() < 0.35)


def _sculpted(rng: Generator) -> list[Mesh]:
    """A toy, a shoe or a pair of glasses: lumps and bent rods, alike on both sides of a plane."""
    half, finishes = rng.uniform((0.02, 0.012, 0.012), (0.1, 0.05, 0.045)), [shell(rng, 0.05), trim(rng), trim(rng)]
    parts = [ellipsoid(half, finishes[0], rng.uniform(2, 4))]
    for _ in range(rng.integers(1, 5)):
        size, finish = rng.uniform(0.008, 0.04, 3), finishes[rng.integers(3)]
        rod = tube(arc(2 * size[0], 2 * size[1], 0, rng.uniform(60, 360)), rng.uniform(0.002, 0.008), finish)
        part = ellipsoid(size, finish, rng.uniform(2, 4)) if rng.random() < 0.65 else rod
        place = half * unit(rng.normal((0, 0.5, 0), 1)) * (1, 1, int(rng.integers(2)))
        turn = rotation((0, 0, rng.normal(0, 0.7)))
        parts += [part.moved(place * (1, 1, side), turn) for side in ((-1, 1) if place[2] else (1,))]
    return parts


def _warped(rng: Generator, model: Model) -> Model:
    stretch = np.exp(rng.normal(0, 0.2, 3) + rng.choice([0, -0.45, 0.2], p=[0.65, 0.2, 0.15]))
    stretch[2] = stretch[0] if model.round else stretch[2]
    stretch *= min(1, LONGEST / (stretch * model.extent).max())
    waves = rng.normal(0, 2.5 / model.extent.mean(), (3, 3))
    dent = 0.08 * model.extent.min() * (rng.random() < 0.15)
    meshes = [
        replace(
            mesh,
            vertices=((mesh.vertices + dent * np.sin(mesh.vertices @ waves)) * stretch).astype(np.float32),
            normals=unit(mesh.normals / stretch).astype(np.float32),
        )
        for mesh in model.meshes
    ]
    return Model.of(model.kind, meshes, model.round, None if model.handle is None else model.handle * stretch)


def odd_model(rng: Generator, scans: tuple[Path, ...] = ()) -> Model:
    """Any product, usual or not."""
    model, chance = make_model(rng, scans=scans), rng.random()
    if chance < 0.18:
        build = (_framed, _turned, _sculpted)[rng.choice(3, p=[0.2, 0.35, 0.45])]
        model = Model.of(build.__name__.strip("_"), build(rng), build is _turned)
    elif chance < 0.24:
        top = make_model(rng)
        top = top.resized(rng.uniform(0.4, 0.8) * model.extent.mean() / top.extent.mean())
        lift = 0, 0.9 * model.extent[1] + 0.7 * top.extent[1], 0
        model = Model.of("joined", [*model.meshes, *(mesh.moved(lift) for mesh in top.meshes)])
    if rng.random() < 0.3:
        finish = _finish(rng)
        model = replace(
            model, meshes=tuple(replace(one, material=finish) if rng.random() < 0.6 else one for one in model.meshes)
        )
    return _warped(rng, model) if rng.random() < 0.6 or model.extent.max() > LONGEST else model
