"""Putting a person, a product and a camera together."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.body import Body, outwards
from mvhoi.data.studio.grasp import NO_OBSTACLES, Grasp, Reach, find_grasp
from mvhoi.data.studio.mesh import Item, basis, rigid, rotation, transform
from mvhoi.data.studio.people import Person
from mvhoi.data.studio.products import Model
from mvhoi.data.studio.raster import Camera
from mvhoi.data.studio.rooms import FLOOR, room, standing, table
from mvhoi.data.studio.tailoring import PRODUCT
from mvhoi.vision.hand import LEFT, RIGHT, HandPose, curled
from mvhoi.vision.rotations import unit

VIEWS = {"presenter": 0.48, "first-person": 0.24, "side": 0.19, "top-down": 0.09}
GOOD_GRASP = 55.0  # the cost above which fingers visibly miss or enter the object


@dataclass(frozen=True, eq=False)
class Layout:
    """Where things are, in a world whose origin is between the person's shoulders."""

    view: str
    side: int  # the hand that holds the product
    torso: Array  # (bones, 4, 4)
    flares: Array  # (2,) radians by which the elbows swing out
    pose: Array  # (4, 4) of the product
    table: float | None  # the height of its top
    resting: bool  # whether the product stands on it
    eye: Array  # the camera's position

    @property
    def subject(self) -> Array:
        return self.pose[:3, 3]

    @property
    def viewer(self) -> Array:
        """The direction of the camera, in the product's frame."""
        return unit(self.eye - self.subject) @ self.pose[:3, :3]

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.eye - self.subject))


@dataclass(frozen=True, eq=False)
class Moment:
    """All that moves, at one time."""

    bones: Array
    pose: Array | None  # of the product, if there is one
    holding: Array  # (2,) bool, for the left and the right hand

    def items(self, person: Person, model: Model) -> list[Item]:
        items = [part.posed(self.bones) for part in person.parts]
        if self.pose is not None:
            items += model.items(self.pose, Label.HELD if self.holding.any() else Label.OBJECT, PRODUCT)
        return items


def bearing(azimuth: float, elevation: float) -> Array:
    return np.array([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])


def _eye(rng: Generator, view: str, subject: Array, side: int, resting: bool) -> Array:
    if view == "first-person":
        return rng.uniform((-0.12, 0, 0.17), (0.12, 0.28, 0.24)) + np.array([0, 0, 0.04 * resting])
    if view == "presenter":
        return subject + rng.uniform(0.55, 2.2) * bearing(
            rng.normal(0, 0.3), abs(rng.normal(0.2, 0.2)) if resting else rng.normal(0.1, 0.14)
        )
    if view == "side":
        azimuth = rng.choice([-1, -1, 1]) * outwards(side) * rng.uniform(0.9, 2.1)
        return subject + rng.uniform(0.45, 1.1) * bearing(azimuth, rng.uniform(0.1 if resting else -0.1, 0.7))
    return subject + rng.uniform(0.5, 1) * bearing(rng.uniform(-2.2, 2.2), rng.uniform(1, 1.5))


def arrange(
    rng: Generator, body: Body, model: Model, view: str, resting: bool | None = None, upright: bool = False
) -> Layout:
    side, shown = RIGHT if rng.random() < 0.6 else LEFT, view == "presenter"
    resting = rng.random() < (0.12 if shown else 0.35) if resting is None else resting
    low, high = ((-0.06, -0.3, 0.24), (0.26, 0.14, 0.42)) if shown else ((-0.05, -0.36, 0.38), (0.2, -0.1, 0.54))
    subject = rng.uniform(low, high) * (outwards(side), 1, 1)
    if shown and upright:
        subject[:2] = 0.7 * subject[0], 0.5 * subject[1] - 0.06
    if model.extent.max() > 0.09:
        subject[0] *= 0.6
    height = rng.uniform(-0.5, -0.35)
    turn, lift = standing(rng, model, upright)
    if resting:
        subject[1], subject[2] = height + lift, np.clip(subject[2], 0.33, 0.47)
    eye = _eye(rng, view, subject, side, resting)
    if not resting:
        height = min(height, subject[1] - np.linalg.norm(model.extent) - 0.06)
        facing = unit(eye - subject)
        turn = basis(np.array([0, 1, 0]) - rng.uniform(0, 1) * facing[1] * facing, facing) @ rotation(
            rng.normal(0, (0.18, 0.1, 0.2)) * (0.6 if upright else 1)
        )
        if not upright:
            turn = turn @ rotation((0, rng.normal(0, rng.choice([0.4, 2])), 0))
            turn = Rotation.random(rng=rng).as_matrix() if rng.random() < 0.27 else turn
    lean = rng.normal((0.18 if resting else 0.03, 0, 0), (0.04, 0.13, 0.04))
    gaze = 0.8 * (np.arctan2(eye[0], eye[2]) - lean[1]) if shown else 0
    torso = body.torso(lean, rng.normal((0.05, gaze, 0), (0.12, 0.16, 0.08)))
    has_table = resting or rng.random() < {"presenter": 0.35, "top-down": 0.95}.get(view, 0.65)
    return Layout(
        view, side, torso, rng.uniform(0.2, 0.8, 2), rigid(turn, subject), height if has_table else None, resting, eye
    )


def reach_for(
    rng: Generator, body: Body, model: Model, layout: Layout, side: int, other: Grasp | None = None
) -> Grasp | None:
    """A grasp that this arm can make on the product where it is, clear of the table and of the other hand."""
    turn, subject, shoulder = layout.pose[:3, :3], layout.subject, body.shoulder(layout.torso, side)
    grip = subject + np.array([outwards(side) * 0.6 * (np.abs(turn[0]) @ model.extent), 0, 0])
    neutral = turn.T @ body.natural_hand(shoulder, grip, side, layout.flares[side], 0, np.zeros(2))

    def comfortable() -> Array:
        return (
            neutral @ rotation((0, rng.uniform(-1.5, 1.5), 0)) @ rotation(rng.normal((-0.3, 0, 0.1), (0.35, 0, 0.25)))
        )

    def strain(frame: Array) -> float:
        return body.wrist_strain(shoulder, layout.pose @ frame, side, layout.flares[side])

    floor = np.r_[turn[1], subject[1] - (FLOOR if layout.table is None else layout.table)]
    obstacles = NO_OBSTACLES if other is None else body.rig.spheres_at(other.pose)
    return find_grasp(rng, model, body.rig, Reach(comfortable, strain), layout.viewer, floor, obstacles)


def second_grasp(rng: Generator, body: Body, model: Model, layout: Layout, first: Grasp) -> Grasp | None:
    """A good grasp by the other hand, if it finds one without the wrists crossing."""
    second = reach_for(rng, body, model, layout, 1 - layout.side, first)
    if second is None or second.cost > GOOD_GRASP:
        return None
    apart = layout.pose[0, :3] @ (first.pose.frame - second.pose.frame)[:3, 3] * outwards(layout.side)
    return second if apart > 0.11 and abs(layout.subject[0]) < 0.18 else None


def gesture(rng: Generator) -> Array:
    """The angles of an empty hand: relaxed, open, pointing, counting or in a fist."""
    kind, jitter = rng.choice(4, p=[0.4, 0.3, 0.2, 0.1]), rng.normal(0, 0.06, 4)
    thumb = rng.normal((-0.15, -0.1, 0.1, 0.05), 0.18)
    if kind == 0:
        return curled(rng.uniform(0, 0.45) * np.array([0.7, 0.9, 1.1, 1.2]) + jitter, rng.uniform(0, 0.12), thumb)
    if kind == 1:
        return curled(jitter - 0.12, rng.uniform(0, 0.22), thumb + np.array([0.1, -0.4, -0.2, -0.2]), 2)
    raised = np.arange(4) < (rng.choice([1, 1, 1, 2]) if kind == 2 else 0)
    tucked = np.array([-0.15, 0.25, 0.5, 0.5]) if rng.random() < 0.7 else np.array([0.2, -0.5, -0.2, -0.3])
    return curled(np.where(raised, -0.08, 0.92) + jitter, 0.04, tucked, 1.15)


def free_hand(rng: Generator, body: Body, model: Model, layout: Layout, side: int, raised: bool) -> HandPose:
    """A hand that gestures beside the product, or else rests on the table or hangs."""
    out, angles = outwards(side), gesture(rng)
    pronation, bend = rng.uniform(-1.4, 1.5), rng.normal((-0.2, 0), (0.25, 0.15))
    if raised:
        grip = (
            layout.subject
            + rng.normal(0, (0, 0.07, 0.04))
            + (out * (model.extent.max() + rng.uniform(0.09, 0.2)), 0, -0.03)
        )
        grip[1] = max(grip[1], -1 if layout.table is None else layout.table + 0.1)
    elif layout.table is not None:
        grip = np.array(
            [out * max(rng.uniform(0.15, 0.3), out * layout.subject[0] + 0.2), layout.table, rng.uniform(0.28, 0.4)]
        )
    else:
        grip, pronation = rng.normal((out * 0.24, -0.56, 0.1), 0.02), rng.normal(0.3, 0.3)
    axes = body.natural_hand(body.shoulder(layout.torso, side), grip, side, layout.flares[side], pronation, bend)
    if not raised and layout.table is not None:
        axes = basis(axes[:, 1] * (1, 0, 1), (-out * rng.uniform(0, 0.6), -1, 0)) * (-out, 1, 1)
    hand = HandPose(rigid(axes, grip - 0.1 * axes[:, 1]), angles)
    if layout.table is not None:
        spheres = body.rig.spheres_at(hand)
        gap = (spheres[:, 1] - spheres[:, 6]).min() - layout.table
        hand = hand.moved(rigid(offset=(0, -min(gap, 0) if raised else -gap, 0)))
    # Sideways until it is clear of the product, however that turns.
    for _ in range(20):
        spheres = body.rig.spheres_at(hand)
        if (np.linalg.norm(spheres[:, :3] - layout.subject, axis=1) - spheres[:, 6]).min() > np.linalg.norm(
            model.extent
        ) + 0.02:
            break
        hand = hand.moved(rigid(offset=(0.015 * out, 0, 0)))
    return hand


def scenery(
    rng: Generator, model: Model, layout: Layout, hands: list[HandPose], photos: Path | None, twins: bool | None = None
) -> list[Item]:
    items = room(rng, layout.eye, layout.subject, photos)
    if layout.table is not None:
        clear = [(layout.subject, float(np.linalg.norm(model.extent)))]
        clear += [(transform(hand.frame, np.array([0, y, 0.02])), 0.06) for hand in hands for y in (-0.12, 0, 0.1)]
        clear.append((layout.subject + 0.2 * unit(layout.eye - layout.subject), 0.04))
        twins = rng.random() < 0.35 if twins is None else twins
        items += table(rng, layout.table, model if twins else None, clear, photos)
    return items


def frame_up(
    rng: Generator, model: Model, layout: Layout, size: tuple[int, int], share: float, travel: float = 0.0
) -> Camera:
    """A camera in whose picture the product's length is about `share` of the longer side, with room for it
    to move by `travel` metres."""
    distance = layout.distance
    focal = max(share * distance / (2 * model.extent.max()), 0.5 if layout.view == "first-person" else 0.7) * max(size)
    up = np.array([0, 1, 0]) if layout.view != "top-down" else bearing(rng.integers(4) * np.pi / 2, 0.05)
    up = up + rng.normal(0, 0.025 if layout.view == "presenter" else 0.09, 3)
    camera = Camera.aimed(layout.eye, layout.subject, focal, size, up)
    slack = np.maximum(np.array(size) / 2 * distance / focal - 0.8 * model.extent.max() - travel, 0)
    offset = rng.normal(0, 0.35, 2) * slack
    if layout.view == "presenter":  # People frame their own faces.
        offset = 0.5 * offset + ((np.array([0, 0.05, 0]) - layout.subject) @ camera.pose[:3, :2]) * rng.uniform(0.2, 1)
    return Camera.aimed(
        layout.eye, layout.subject + camera.pose[:3, :2] @ offset.clip(-0.85 * slack, 0.85 * slack), focal, size, up
    )
