"""Procedural bottles, cans, cups, jars, tubes and pouches."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from mvhoi.data.studio.finishes import Parts, metal, plastic, printed, shell, trim
from mvhoi.data.studio.mesh import Mesh, rotation
from mvhoi.data.studio.solids import arc, box, cylinder, ellipsoid, loft, tube
from mvhoi.data.studio.textures import colour


def _closure(rng: Generator, radius: float, top: float) -> list[Mesh]:
    """A cap, a nozzle, a pump, a spray trigger or a stopper, on a neck of this radius that ends at `top`."""
    finish, other, height = trim(rng), trim(rng), rng.uniform(0.012, 0.035)
    parts, top = [cylinder(radius * 1.15, top - 0.004, top + height, finish, rng.uniform(0.85, 1.05))], top + height
    other, heading = (
        finish if rng.random() < 0.5 else other,
        rotation((0, rng.choice([0, np.pi]) + rng.normal(0, 0.4), 0)),
    )
    match rng.choice(5, p=[0.45, 0.15, 0.15, 0.15, 0.1]):
        case 1:
            parts.append(cylinder(radius * 0.65, top, top + rng.uniform(0.015, 0.04), other, 0.3))
        case 2:
            spout = np.array([(-0.008, 0.025, 0), (0.01, 0.026, 0), (0.03, 0.024, 0), (0.038, 0.018, 0)])
            parts += [
                cylinder(0.004, top, top + 0.022, other),
                tube(spout, (0.006, 0.005, 0.004, 0.003), other, 1.5).moved((0, top, 0), heading),
            ]
        case 3:
            lever = tube(arc(-0.012, 0.025, 60, -70), 0.003, finish, 2).moved((0.04, -0.005, 0))
            head = [
                box((0.036, 0.014, 0.012), other, 0.008).moved((0.01, 0.014, 0)),
                lever,
                box((0.007,) * 3, trim(rng), 0.002).moved((0.052, 0.017, 0)),
            ]
            parts += [part.moved((0, top, 0), heading) for part in head]
        case 4:
            parts.append(
                ellipsoid(radius * rng.uniform(0.8, 1.5, 3), other, rng.uniform(2, 5)).moved((0, top + 0.6 * radius, 0))
            )
    return parts


def _vessel(rng: Generator, radius: float, height: float, clear: float, **section: Any) -> Parts:
    neck, shoulder = min(rng.uniform(0.009, 0.017), 0.8 * radius), height * rng.uniform(0.05, 0.45)
    along, turn = np.linspace(0, 1, 9), np.linspace(0, 1, 8)[1:]
    waist = 1 - rng.choice([0, rng.uniform(-0.15, 0.2)]) * np.sin(np.pi * along) ** 2
    side = np.c_[radius * waist, 0.005 + along * (height - shoulder - 0.005)]
    curve = (0.5 + 0.5 * np.cos(np.pi * turn ** rng.uniform(0.7, 2))) * (radius - neck) + neck
    top = height + rng.choice([0.004, rng.uniform(0.005, 0.3 * height)])
    profile = np.r_[
        [(0, 0), (0.85 * radius, 0)], side, np.c_[curve, height - shoulder * (1 - turn)], [(neck, top), (0, top)]
    ]
    body = shell(rng, clear)
    parts = [
        loft(profile, body, **section),
        *_closure(rng, neck if rng.random() < 0.8 or section else 0.8 * radius, top),
    ]
    if rng.random() < 0.7:
        parts.append(
            loft(side[rng.integers(0, 4) : rng.integers(6, 10)] + np.array([0.0006, 0]), printed(rng), **section)
        )
    if body.glass and rng.random() < 0.4:
        liquid = np.r_[
            [(0, 0.006)],
            side[: rng.integers(4, 10)] * (0.9, 1),
        ]
        parts.append(
            loft(np.r_[liquid, [(0, liquid[-1, 1])]], replace(plastic(rng), colour=colour(rng, 0.8)), **section)
        )
    if height > 0.14 and rng.random() < 0.15:
        parts.append(tube(arc(0.04, 0.25 * height), 0.008, body).moved((0.85 * radius, 0.55 * height, 0)))
        return parts, np.array([0.85 * radius + 0.04, 0.55 * height, 0])
    return parts, None


def bottle(rng: Generator) -> Parts:
    radius = rng.uniform(0.013, 0.042)
    return _vessel(rng, radius, min(radius * rng.uniform(3, 7), 0.23), 0.35)


def flask(rng: Generator) -> Parts:
    """A flattened bottle, as for shampoo or perfume."""
    radius = rng.uniform(0.022, 0.05)
    return _vessel(
        rng, radius, radius * rng.uniform(1.8, 4.5), 0.3, depth=rng.uniform(0.45, 0.8), squareness=rng.uniform(2, 7)
    )


def can(rng: Generator) -> Parts:
    radius, height, ends = rng.uniform(0.026, 0.042), rng.uniform(0.07, 0.16), metal(rng)
    inner = radius * rng.choice([0.84, 0.99])
    foot = [(0, 0.004), (0.8 * inner, 0), (inner, 0.001), (radius, 0.008)]
    rim = np.array(
        [(radius, -0.01), (inner, -0.003), (inner + 0.001, 0), (inner - 0.002, 0), (inner - 0.003, -0.004), (0, -0.004)]
    )
    tab = box((0.006, 0.0008, 0.011), ends).moved((0, height - 0.003, 0.006))
    return [
        loft(foot, ends),
        loft([(radius, 0.008), (radius, height - 0.01)], printed(rng)),
        loft(rim + np.array([0, height]), ends),
        tab,
    ], None


def jar(rng: Generator) -> Parts:
    radius, height = rng.uniform(0.022, 0.046), rng.uniform(0.03, 0.11)
    lid = cylinder(radius * rng.uniform(0.8, 1.05), height, height + rng.uniform(0.01, 0.025), trim(rng))
    label = loft([(radius + 0.0006, 0.2 * height), (radius + 0.0006, 0.8 * height)], printed(rng))
    return [cylinder(radius, 0, height, shell(rng, 0.3)), lid, label][: 2 + (rng.random() < 0.75)], None


def cup(rng: Generator) -> Parts:
    """A mug, a beaker, a bowl or a pot with a spout."""
    radius, height, foot = rng.uniform(0.033, 0.047), rng.uniform(0.07, 0.14), rng.uniform(0.62, 1)
    if rng.random() < 0.12:
        radius, height, foot = 1.7 * radius, 0.55 * height, 0.45
    along, body = np.linspace(0, 1, 8), shell(rng, 0.15)
    wall = np.c_[radius * (1 - (1 - foot) * (1 - along) ** rng.choice([1, 2.5])), height * along]
    lining = (
        body if body.glass else trim(rng) if rng.random() < 0.5 else replace(plastic(rng), colour=(0.92, 0.92, 0.9))
    )
    inside = np.r_[wall[-1:], [(radius - 0.0015, height + 0.001)], wall[:0:-1] - (0.003, 0), [(0, 0.008)]]
    parts = [loft(np.r_[[(0, 0)], wall], body), loft(inside, lining)]
    if rng.random() < 0.2:
        parts.append(cylinder(radius * 1.04, height - 0.004, height + 0.012, plastic(rng), 0.88))
    if rng.random() < 0.45:
        return parts, None
    root, reach, finish = (
        np.array([wall[3, 0] - 0.002, 0.53 * height, 0]),
        rng.uniform(0.028, 0.04),
        body if rng.random() < 0.6 else trim(rng),
    )
    parts.append(tube(arc(reach, 0.32 * height, -100, 90), 0.0048, finish, 1.5).moved(root))
    if rng.random() < 0.15:
        parts.append(
            tube(arc(-0.04, 0.6 * height, -90, 0), np.linspace(0.012, 0.005, 13), body).moved(
                (-0.8 * radius, height, 0)
            )
        )
    return parts, root + np.array([reach, 0, 0])


def squeeze_tube(rng: Generator) -> Parts:
    radius, height, along = rng.uniform(0.012, 0.025), rng.uniform(0.08, 0.17), np.linspace(0, 1, 9)
    profile = np.r_[[(0, 0)], np.c_[radius * (1 + 0.5 * along), height * along]]
    depth = np.r_[1, (1.02 - along**1.5) / (1 + 0.5 * along)]
    return [loft(profile, printed(rng), depth), cylinder(radius * rng.uniform(0.6, 1), -0.022, 0, trim(rng))], None


def pouch(rng: Generator) -> Parts:
    width, height, along = rng.uniform(0.04, 0.09), rng.uniform(0.11, 0.24), np.linspace(0, 1, 14)
    belly = np.sin(np.pi * (along ** rng.uniform(0.5, 1) * 1.1 - 0.03).clip(0, 1)) ** 0.7
    profile = np.c_[width * (1 - 0.1 * belly + rng.normal(0, 0.008, 14)), height * along]
    parts = [loft(profile, printed(rng, rng.uniform(0.1, 0.45)), 0.015 + belly * rng.uniform(0.15, 0.45), 1.6)]
    if rng.random() < 0.2:
        parts.append(cylinder(0.011, height - 0.002, height + 0.022, plastic(rng)))
    return parts, None
