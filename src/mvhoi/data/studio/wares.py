"""What shops sell: the products that hands are given, and shoes, spectacles and pots, each with its form."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from mvhoi.core.form import Form
from mvhoi.data.studio.finishes import glass, plastic, printed, shell, trim
from mvhoi.data.studio.goods import FACING, ON_SIDE
from mvhoi.data.studio.mesh import Material, Mesh, rotation
from mvhoi.data.studio.products import Model, make_model
from mvhoi.data.studio.solids import arc, box, cylinder, ellipsoid, loft, sheet, tube
from mvhoi.data.studio.variety import odd_model

FORMS = {
    Form.BOX: "box book cracker_box gelatin_box pudding_box potted_meat_can rubiks_cube sponge",
    Form.ROUND: "pen bulb can bottle jar cup turned pot bowl cups mug master_chef_can tuna_fish_can tennis_ball",
    Form.OVAL: "flask mustard_bottle windex_bottle",
    Form.POUCH: "pouch tube",
    Form.FLAT: "tablet remote framed",
}
WHITE, CLEAR = 0.12, 0.07  # The shares of products that are nearly all so, which are the hardest to cut out.


def _shoe(rng: Generator) -> list[Mesh]:
    length, width, ankle = rng.uniform((0.11, 0.036, 0.06), (0.15, 0.052, 0.15))
    along, angle = np.linspace(0, 1, 18), np.linspace(0, 2 * np.pi, 16, endpoint=False)
    half = width * np.sin(np.pi * along ** rng.uniform(0.9, 1.4)).clip(1e-4) ** 0.35
    top = np.interp(along, (0, 0.04, 0.2, 0.4, 0.75, 0.95, 1), (0.4, 1, rng.uniform(0.8, 1), 1, 0, 0, -0.25))
    top, thick = 0.04 + top * (ankle - 0.04), rng.uniform(0.012, 0.035)
    rise, across = np.sin(angle).clip(0) ** 0.7, np.cos(angle)
    upper = np.dstack([np.outer(2 * along - 1, length + 0 * angle), np.outer(top, rise), np.outer(half, across)])
    sole = upper * (1.02, 0, 1.06) - np.outer(np.sin(angle) < 0, (0, thick, 0))
    opening = ellipsoid((0.3 * length, 0.012, 0.45 * width), plastic(rng, 0.1)).moved((-0.55 * length, top[4], 0))
    finish = replace(printed(rng, 0.2) if rng.random() < 0.5 else plastic(rng), gloss=0.1)
    lace = box((0.003, 0.003, 0.5 * width), plastic(rng, 0.1))
    laces = [lace.moved((upper[row, 0, 0], top[row], 0)) for row in range(7, 12)]
    return [sheet(upper, finish, True), sheet(sole, plastic(rng, 0.05), True), opening, *laces]


def _spectacles(rng: Generator) -> list[Mesh]:
    (wide, tall), wire, finish = rng.uniform((0.024, 0.016), (0.032, 0.028)), rng.uniform(0.0012, 0.004), trim(rng)
    lens = ellipsoid((wide, tall, 0.002), glass(rng) if rng.random() < 0.4 else plastic(rng, 0.1))
    rim, middle = tube(arc(wide, tall, 0, 360), wire, finish), wide + 0.008
    arm = tube(np.array([(0, 0, 0), (0.05, 0, 0), (0.1, 0, 0), (0.13, -0.02, 0)]), wire, finish)
    parts = [part.moved((side * middle, 0, 0)) for side in (-1, 1) for part in (lens, rim)]
    parts += [arm.moved((side * (middle + wide), 0.4 * tall, 0), rotation((0, np.pi / 2, 0))) for side in (-1, 1)]
    return [*parts, cylinder(wire, -0.012, 0.012, finish).moved((0, 0.4 * tall, 0), ON_SIDE)]


def _pot(rng: Generator) -> list[Mesh]:
    (radius, height), body, other = rng.uniform((0.05, 0.05), (0.1, 0.12)), shell(rng, 0.1), trim(rng)
    lid = loft([(radius * 1.03, height), (radius * 1.03, height + 0.006), (0, height + rng.uniform(0.007, 0.03))], body)
    knob = cylinder(rng.uniform(0.008, 0.02), height, height + rng.uniform(0.025, 0.05), other)
    ear = tube(arc(rng.uniform(0.02, 0.04), 0.025), 0.005, other).moved((0.95 * radius, 0.8 * height, 0), FACING)
    ears = [ear.moved(rotation=rotation((0, angle, 0))) for angle in (0, np.pi)]
    return [cylinder(radius * 0.95, 0, height, body, 1.05), lid, knob, *ears]


def shop_model(rng: Generator, scans: tuple[Path, ...] = ()) -> Model:
    chance = rng.random()
    if chance < 0.12:
        build = (_shoe, _spectacles, _pot)[rng.choice(3, p=[0.5, 0.25, 0.25])]
        model = Model.of(build.__name__.strip("_"), build(rng), build is _pot)
    elif chance < 0.3:
        model = make_model(rng, str(rng.choice(["pouch", "pouch", "can", "jar", "cup", "box"])))
    else:
        model = odd_model(rng, scans)
    if (chance := rng.random()) < WHITE + CLEAR:
        finish = Material(rng.uniform(0.93, 1, 3), gloss=rng.uniform(0.1, 0.8)) if chance < WHITE else glass(rng)
        kept = rng.random(len(model.meshes)) < np.minimum(np.arange(len(model.meshes)), 0.6)
        meshes = (one if keep else replace(one, material=finish) for one, keep in zip(model.meshes, kept, strict=True))
        model = replace(model, meshes=tuple(meshes))
    return model


def form_of(model: Model) -> Form:
    return next((form for form, kinds in FORMS.items() if model.kind in kinds.split()), Form.FREE)


def is_open(model: Model) -> bool:
    """Whether it is a vessel without a lid."""
    if model.kind != "cup":
        return model.kind in ("bowl", "cups", "mug")
    axis = model.meshes[0].vertices[0]
    return not ((np.hypot(*(model.points - axis)[:, ::2].T) < 0.005) & (model.points[:, 1] > 0)).any()
