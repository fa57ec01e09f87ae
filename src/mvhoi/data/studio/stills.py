"""Labelled single pictures, for training."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.film import Film, caption, smear
from mvhoi.data.studio.mesh import Item, transform
from mvhoi.data.studio.packshots import on_show
from mvhoi.data.studio.people import Person, make_person
from mvhoi.data.studio.products import Model, scans_in
from mvhoi.data.studio.raster import FAR, Camera, inverse_depth
from mvhoi.data.studio.shading import Lighting, render
from mvhoi.data.studio.staging import (
    GOOD_GRASP,
    VIEWS,
    Layout,
    Moment,
    arrange,
    frame_up,
    free_hand,
    reach_for,
    scenery,
    second_grasp,
)
from mvhoi.data.studio.tailoring import PRODUCT
from mvhoi.data.studio.truth import Still, labelled
from mvhoi.data.studio.variety import odd_model
from mvhoi.vision.hand import HandPose

GREY = 128
EMPTY_HANDED = 0.22  # The share of stills in which nothing is held.
ASPECTS = (9 / 16, 9 / 16, 3 / 4, 1, 4 / 3, 16 / 9, 16 / 9)


def _pose_hands(rng: Generator, person: Person, model: Model, view: str) -> tuple[Layout, list[HandPose], Array]:
    """A layout, both hands in the world, and which of them hold the product."""
    body, empty = person.body, rng.random() < EMPTY_HANDED
    # A product that stands by itself in the middle of the picture teaches that being there is not being held.
    resting = True if empty and rng.random() < 0.75 else None
    for tolerance in count(1.0, 0.5):  # Some things have no good grasp.
        layout = arrange(rng, body, model, view, resting)
        grasp = None if empty else reach_for(rng, body, model, layout, layout.side)
        if empty or (grasp and grasp.cost < GOOD_GRASP * tolerance):
            break
    grasps = {layout.side: grasp}
    if grasp and rng.random() < np.interp(model.extent.max(), (0.03, 0.12), (0.1, 0.7)):
        grasps[1 - layout.side] = second_grasp(rng, body, model, layout, grasp)
    hands = [
        found.pose.moved(layout.pose)
        if (found := grasps.get(side))
        else free_hand(rng, body, model, layout, side, rng.random() < (0.65 if empty else 0.3))
        for side in range(2)
    ]
    return layout, hands, np.array([grasps.get(side) is not None for side in range(2)])


def _camera(rng: Generator, model: Model, layout: Layout, size: int, cropped: bool, around: Array) -> Camera:
    aspect = rng.choice(ASPECTS)
    shape = 2 * round(size / 2 * min(aspect, 1)), 2 * round(size / 2 / max(aspect, 1))
    share = np.clip(
        2 * model.extent.max() / layout.distance * rng.uniform(0.7, 2.2), 0.08, 0.5 * min(1, 1.4 * min(shape) / size)
    )
    camera = frame_up(rng, model, layout, shape, share)
    if not cropped:
        return camera
    outline = camera.project(around)
    side = np.ptp(outline, axis=0).max() * rng.triangular(1.3, 1.7, 2.6)
    middle = (outline.min(0) + outline.max(0)) / 2 + rng.normal(0, 0.04 * side, 2)
    return camera.cropped(middle + 0.5 - side / 2, size / side, (size, size))


def with_amodal_masks(still: Still, items: list[Item], camera: Camera) -> Still:
    hands, product = (
        inverse_depth(some, camera) > 2 / FAR
        for some in ([it for it in items if it.label == Label.HAND], [it for it in items if it.instance == PRODUCT])
    )
    return replace(still, amodal=np.dstack([still.hand | hands & still.product, product]).astype(np.uint8))


def _letterboxed(still: Still, size: int) -> Still:
    height, width = still.depth.shape
    left, top = (size - width) // 2, (size - height) // 2
    images = {
        name: cv2.copyMakeBorder(
            getattr(still, name),
            top,
            size - height - top,
            left,
            size - width - left,
            cv2.BORDER_CONSTANT,
            value=(GREY * (name == "picture"),) * 3,
        )
        for name in ("picture", "classes", "instances", "depth", "normals", "amodal")
    }
    return replace(
        still,
        **images,
        joints=still.joints + np.array((left, top), np.float32),
        centre=np.add(still.centre, (left, top)),
    )


def make_still(
    seed: int,
    size: int = 384,
    scans: Path | str | None = None,
    tone: int | None = None,
    *,
    photos: Path | str | None = None,
    gloves: str | None = None,
    held_out: bool = False,
    cropped: bool | None = None,
) -> Still:
    """A square still. Everything that is not given follows from the seed.

    Args:
        scans: A folder of GLB files, held in a fifth of the stills. `held_out` takes those kept for testing instead.
        tone: From 0, the lightest skin, to 9. It and `gloves` ("" for none) change nothing else in the scene.
        photos: A folder of pictures without people, for walls and tables.
        cropped: Whether to frame the product as the tracker does, or to letterbox a whole frame.
    """
    if size % 2:
        raise ValueError(f"A still's size must be even, not {size}")
    casting, rng = np.random.default_rng(seed).spawn(2)
    view, drawn = str(rng.choice(list(VIEWS), p=list(VIEWS.values()))), bool(rng.random() < 0.5)
    cropped = drawn if cropped is None else cropped
    person = make_person(casting, tone, gloves, view == "first-person")
    model = odd_model(rng, scans_in(Path(scans), held_out) if scans else ())
    layout, hands, holding = _pose_hands(rng, person, model, view)
    bones = person.body.posed(layout.torso, hands, layout.flares)
    moment = Moment(bones, layout.pose if holding.any() or layout.resting else None, holding)
    around = (
        person.body.hand_joints(bones)[layout.side] if moment.pose is None else transform(moment.pose, model.points)
    )
    camera = _camera(rng, model, layout, size, cropped, around)
    items = moment.items(person, model) + scenery(rng, model, layout, hands, Path(photos) if photos else None)
    radiance, buffer = render(items, camera, Lighting.random(rng, camera.pose[:3, 2]), layout.subject)
    still = with_amodal_masks(labelled(buffer, camera, person, model, moment, view), items, camera)
    if rng.random() < 0.25:
        moving = still.hand | still.product | (rng.random() < 0.3)
        radiance = smear(radiance, moving, rng.normal(0, size * (0.016 if cropped else 0.008), 2))
    picture = Film.random(rng).metered(radiance).develop(rng, radiance, still.depth, layout.distance)
    if rng.random() < 0.12:
        picture = caption(rng, picture)
    return _letterboxed(replace(still, picture=picture, cropped=cropped, resting=layout.resting), size)


def make_packshot(
    seed: int,
    size: int = 384,
    scans: Path | str | None = None,
    *,
    photos: Path | str | None = None,
    held_out: bool = False,
    model: Model | None = None,
) -> Still:
    """A product by itself, as a shop or a seller's phone shows it. The other arguments are those of `make_still`."""
    rng = np.random.default_rng(seed)
    model = model or odd_model(rng, scans_in(Path(scans), held_out) if scans else ())
    aspect = rng.choice([*ASPECTS, 1, 1, 1])
    shape = 2 * round(size / 2 * min(aspect, 1)), 2 * round(size / 2 / max(aspect, 1))
    pose, camera, items, sweep = on_show(rng, model, shape, Path(photos) if photos else None)
    radiance, buffer = render(items, camera, Lighting.random(rng, camera.pose[:3, 2]), pose[:3, 3])
    moment = Moment(np.empty(0), pose, np.zeros(2, bool))
    still = with_amodal_masks(labelled(buffer, camera, None, model, moment, "packshot"), items, camera)
    film = Film.random(rng).metered(radiance)
    if sweep and rng.random() < 0.6:  # The backdrop is burnt out, and keeps its shadow or is cut away.
        backdrop = np.array([item.instance == 0 for item in buffer.items], np.float32)[buffer.owner]
        backdrop = cv2.resize(backdrop, shape, interpolation=cv2.INTER_AREA)[..., None]
        level = (radiance * backdrop).sum((0, 1)) / (backdrop.sum() + 1) + 1e-3
        burnt = 8 * (radiance / level).clip(0, 1) ** 3 if rng.random() < 0.5 else np.float32(8)
        radiance = (radiance + (burnt - radiance) * backdrop**4).astype(np.float32)
        film = replace(film, defocus=0, softness=0.3)
    picture = film.develop(rng, radiance, still.depth, float(np.linalg.norm(camera.pose[:3, 3] - pose[:3, 3])))
    if rng.random() < 0.06:
        picture = caption(rng, picture)
    return _letterboxed(replace(still, picture=picture, cropped=True, resting=True), size)
