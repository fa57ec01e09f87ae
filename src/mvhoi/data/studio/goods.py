"""Procedural boxes, books, electronics, tools and toys."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array
from mvhoi.data.studio.finishes import Parts, glass, metal, plastic, printed, shell, trim
from mvhoi.data.studio.mesh import Material, Mesh, rotation
from mvhoi.data.studio.solids import arc, box, cylinder, ellipsoid, loft, panel, tube
from mvhoi.data.studio.textures import VARIANTS, artwork, colour, fabric, weave

ON_SIDE, FACING = rotation((0, 0, -np.pi / 2)), rotation((np.pi / 2, 0, 0))  # turn y to x, and y to z


def carton(rng: Generator) -> Parts:
    half = rng.uniform((0.025, 0.04, 0.011), (0.075, 0.11, 0.036)) * rng.choice([0.7, 1, 1.3], p=[0.25, 0.6, 0.15])
    half = half[[1, 0, 2]] if rng.random() < 0.25 else half
    parts = [box(half, printed(rng) if rng.random() < 0.9 else trim(rng), rng.uniform(0.0006, 0.002))]
    match rng.integers(8):
        case 0:
            parts.append(
                cylinder(min(0.012, half[2]), half[1], half[1] + 0.012, plastic(rng)).moved((half[0] / 2, 0, 0))
            )
        case 1:
            parts.append(box(half * (1, 0.25, 1) + 0.001, shell(rng)).moved((0, 0.75 * half[1], 0)))
        case 2:
            parts.append(box((0.8 * half[0], 0.014, 0.001), printed(rng)).moved((0, half[1] + 0.013, 0.001 - half[2])))
    return parts, None


def book(rng: Generator) -> Parts:
    half, cover = rng.uniform((0.055, 0.085, 0.004), (0.09, 0.125, 0.018)), printed(rng)
    boards = [box((half[0], half[1], 0.001), cover).moved((0, 0, z)) for z in (-half[2], half[2])]
    spine = box((0.001, half[1], half[2]), cover).moved((-half[0], 0, 0))
    return [*boards, spine, box(half - (0.002, 0.002, 0.001), Material((0.92, 0.9, 0.84), gloss=0))], None


def tablet(rng: Generator) -> Parts:
    """A phone, a tablet or a framed picture."""
    half = rng.uniform((0.033, 0.068, 0.004), (0.04, 0.08, 0.006)) * rng.choice(
        [(1, 1, 1), (2.3, 1.6, 1), (1.8, 1.1, 1.8)]
    )
    lit = Material(np.full(3, rng.choice([0.1, 1])), artwork(int(rng.integers(VARIANTS))), 1)
    screen = panel(half[:2] - rng.uniform(0.004, 0.011), lit if rng.random() < 0.7 else printed(rng)).moved(
        (0, 0, half[2] + 0.0003)
    )
    lens = box((0.011, 0.013, 0.0015), plastic(rng, 0)).moved(half * (1, 1, -1) - (0.017, 0.019, 0))
    return [box(half, trim(rng), 0.004), screen, lens], None


def _buttons(rng: Generator, places: Array, radius: float) -> list[Mesh]:
    finishes = [plastic(rng, 0.1)] * 4 + [plastic(rng, 1)]
    return [box((radius, 0.7 * radius, 0.003), finishes[rng.integers(5)], 0.002).moved(place) for place in places]


def remote(rng: Generator) -> Parts:
    """A remote control or a gamepad."""
    half, finish = rng.uniform((0.018, 0.055, 0.008), (0.032, 0.1, 0.014)), plastic(rng, 0.1)
    if rng.random() < 0.3:
        horns = [
            ellipsoid((0.022, 0.05, 0.02), finish).moved((0.055 * x, -0.02, 0), rotation((0, 0, 0.35 * x)))
            for x in (-1, 1)
        ]
        return [
            box((0.065, 0.028, 0.016), finish, 0.013),
            *horns,
            *_buttons(rng, rng.uniform((-0.05, -0.015, 0.017), (0.05, 0.018, 0.018), (8, 3)), 0.006),
        ], None
    places = np.array([(x, y, 1) for x in (-0.5, 0, 0.5) for y in np.linspace(-0.7, 0.2, rng.integers(2, 5))]) * half
    display = box(half * (0.7, 0.2, 0.1), shell(rng)).moved(half * (0, 0.6, 1))
    return [box(half, finish, 0.007), display, *_buttons(rng, places, 0.18 * half[0])], None


def pen(rng: Generator) -> Parts:
    """A pen, a lipstick, a brush or a torch: a stack of cylinders."""
    radius = rng.choice([rng.uniform(0.004, 0.008), rng.uniform(0.008, 0.022)])
    cuts = np.r_[0, np.sort(rng.uniform(0.1, 0.95, rng.integers(1, 4))), 1] * rng.uniform(0.08, 0.2)
    parts = [
        cylinder(radius * rng.uniform(0.75, 1.25), cuts[k], cuts[k + 1], shell(rng, 0.05), sides=14)
        for k in range(len(cuts) - 1)
    ]
    return [
        *parts,
        cylinder(0.75 * radius, cuts[-1], cuts[-1] + 0.015, trim(rng), rng.choice([0.2, 1.6]), sides=14),
    ], None


def tool(rng: Generator) -> Parts:
    """A head on a handle: a drill, a hair dryer, a hammer, a brush or a pan."""
    length, radius, finish = rng.uniform(0.09, 0.14), rng.uniform(0.011, 0.019), plastic(rng, 0.6)
    parts = [
        cylinder(
            radius,
            0,
            length,
            finish if rng.random() < 0.5 else trim(rng),
            rng.uniform(0.8, 1.1),
            depth=0.85,
            squareness=2.6,
        )
    ]
    if rng.random() < 0.55:
        bore, reach, tilt = (
            rng.uniform(0.016, 0.032),
            rng.uniform(0.05, 0.11),
            rotation((0, 0, rng.uniform(-0.1, 0.3))) @ ON_SIDE,
        )
        barrel = [
            cylinder(bore, -0.04, reach, finish, 0.8, squareness=rng.uniform(2, 4)),
            cylinder(0.6 * bore, reach, reach + 0.035, trim(rng), rng.uniform(0.2, 1)),
        ]
        parts += [part.moved((0, length + 0.5 * bore, 0), tilt) for part in barrel]
        parts.append(box((0.008, 0.014, 0.005), plastic(rng), 0.003).moved((radius + 0.004, length - 0.025, 0)))
        if rng.random() < 0.5:
            parts.append(box((0.04, 0.016, 0.028), shell(rng), 0.006).moved((0.01, -0.01, 0)))
    else:
        top, head = length + rng.uniform(0.01, 0.08), rng.uniform((0.006, 0.012, 0.003), (0.055, 0.05, 0.018))
        parts += [
            cylinder(0.005, length, top + 0.005, trim(rng)),
            ellipsoid(head, shell(rng), rng.uniform(2, 6)).moved((0, top + head[1], 0)),
        ]
    return parts, np.array([0, 0.5 * length, 0])


def plush(rng: Generator) -> Parts:
    size = rng.uniform(0.035, 0.075)
    furs = [Material(colour(rng, 0.55), weave(k), 0, scatter=0.5, mottle=0.1, bump=0.2, grain=2) for k in range(3)]
    if rng.random() < 0.3:
        furs[1] = replace(furs[1], colour=(1, 1, 1), texture=fabric(int(rng.integers(VARIANTS))))
    head, neck = size * rng.uniform(0.65, 1.1), np.array([0, 1.3 * size, 0])
    parts = [
        ellipsoid(size * rng.uniform(0.75, 1.1, 3), furs[rng.integers(2)]),
        ellipsoid(head * np.array([1.1, 0.9, 0.85]), furs[0]).moved(neck),
    ]
    parts.append(ellipsoid(head * np.array([0.35, 0.25, 0.3]), furs[2]).moved(neck + head * np.array([0, -0.25, 0.7])))
    ear, limb = head * rng.uniform(0.15, (0.4, 0.7, 0.2)), size * rng.uniform(0.2, (0.35, 0.6, 0.35))
    for x in (-1, 1):
        parts.append(ellipsoid(ear, furs[2]).moved(neck + head * np.array([0.7 * x, 0.8, 0])))
        parts.append(
            ellipsoid(np.full(3, 0.11 * head), Material((0.08,) * 3, gloss=0.9)).moved(
                neck + head * np.array([0.38 * x, 0.15, 0.76])
            )
        )
        parts += [
            ellipsoid(limb, furs[0]).moved(size * np.array([x * out, y, 0.25]), rotation((0, 0, x * out)))
            for out, y in ((0.95, 0.25), (0.5, -0.95))
        ]
    return parts, None


def gadget(rng: Generator) -> Parts:
    """A body with odd parts stuck on, which stands for every shape that has no builder of its own."""
    half = rng.uniform((0.02, 0.03, 0.015), (0.05, 0.08, 0.035))
    finishes = [shell(rng), trim(rng), shell(rng, 0.1)]
    parts = [
        ellipsoid(half, finishes[0], rng.uniform(2, 5))
        if rng.random() < 0.5
        else box(half, finishes[0], rng.uniform(0.003, 0.015))
    ]
    for _ in range(rng.integers(0, 5)):
        size, finish = half.mean() * rng.uniform(0.25, 0.9, 3), finishes[rng.integers(3)]
        shapes = (
            ellipsoid(size, finish),
            box(size, finish, 0.004),
            cylinder(0.7 * size[0], -size[1], size[1], finish),
            tube(arc(size[0], size[1], 0, 360), 0.004, finish),
        )
        axis = rng.choice(3, p=[0.3, 0.5, 0.2])
        place = half * np.where(np.arange(3) == axis, rng.choice([-1, 1]), rng.uniform(-0.4, 0.4, 3))
        parts.append(shapes[rng.integers(4)].moved(place, (ON_SIDE, np.eye(3), FACING)[axis]))
    return parts, None


def bulb(rng: Generator) -> Parts:
    radius, angle = rng.uniform(0.022, 0.036), np.linspace(0.7, np.pi, 10)
    globe = np.r_[
        [(0.013, 0.025), (0.016, 0.04)], np.c_[radius * np.sin(angle), 0.055 + radius * (0.77 - np.cos(angle))]
    ]
    thread = np.r_[[(0, 0)], np.c_[0.012 + 0.0012 * (np.arange(9) % 2), np.linspace(0.004, 0.026, 9)]]
    return [
        loft(globe, glass(rng) if rng.random() < 0.4 else Material((0.95,) * 3, gloss=0.7)),
        loft(thread, metal(rng)),
    ], None
