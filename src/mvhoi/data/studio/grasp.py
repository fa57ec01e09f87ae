"""Grasp synthesis: propose grips that the arm finds comfortable, settle the best few, and keep the cheapest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import SPHERES, Array
from mvhoi.data.studio.contact import Problem, close_fingers, settle, unpack
from mvhoi.data.studio.mesh import cross, rigid, rotation
from mvhoi.data.studio.products import Model
from mvhoi.vision.distance import cast
from mvhoi.vision.hand import TIPS, HandPose, HandRig, curled
from mvhoi.vision.rotations import unit

PROPOSALS, SETTLED, ITERATIONS = 22, 4, 10
GOOD_ENOUGH = 40.0  # a cost at which the search stops
NO_OBSTACLES = np.zeros((0, 7))


@dataclass(frozen=True)
class Style:
    """A kind of grip. Lengths are metres in the frame of a hand of scale 1."""

    centre: tuple[float, float, float]  # where the object's near surface comes
    approach: float  # radians from the fingers' direction towards the palm's normal
    depth: float  # how far past that surface the fingertips aim
    widest: float  # that thumb and fingers can span; 0 if the thumb does not oppose them
    fingers: int  # how many touch, from the forefinger
    curl: float
    knuckles: float
    enclosing: bool  # whether the palm and all the phalanges touch

    @property
    def forwards(self) -> Array:
        return np.array([0, np.cos(self.approach), np.sin(self.approach)])


STYLES = {
    "wrap": Style((0.004, 0.088, 0.026), 1.05, 0.045, 0.09, 4, 0.6, 0.9, True),
    "fingertip": Style((0.015, 0.112, 0.048), 0.8, 0.026, 0.1, 4, 0.25, 2.0, False),
    "clamp": Style((0.012, 0.1, 0.04), 0.7, 0.045, 0.07, 4, 0.15, 4.5, False),
    "pinch": Style((0.028, 0.12, 0.056), 0.75, 0.014, 0.06, 2, 0.3, 1.8, False),
    "palm": Style((0, 0.115, 0.026), 1.45, 0.02, 0, 4, 0.2, 0.8, True),
}


class Reach(NamedTuple):
    """What an arm can do, in the object's frame."""

    comfortable: Callable[[], Array]  # draws the axes of a hand that it can hold easily
    strain: Callable[[Array], float]  # of holding a hand at a frame


@dataclass(frozen=True, eq=False)
class Grasp:
    pose: HandPose  # in the object's frame
    style: str
    cost: float
    problem: Problem


def _towards(axes: Array, start: Array, end: Array, share: float = 1.0) -> tuple[Array, float]:
    """The axes turned so as to bring `start` that share of the way to `end`, and the angle."""
    angle = share * float(np.arccos(min(float(start @ end), 1.0)))
    return rotation(unit(cross(start, end)) * angle) @ axes, angle


def _nearest_axis(model: Model, direction: Array) -> Array:
    if model.round and abs(direction[1]) < 0.75:
        return unit(direction * (1, 0, 1))
    return np.sign(direction) * (np.abs(direction) == np.abs(direction).max())


def _propose(
    rng: Generator, model: Model, style: Style, axes: Array, scale: float
) -> tuple[Array, Array, float] | None:
    """A hand's frame, squared up to the object from `axes`; its fingertips' aims; and the angle that this took."""
    approach, closing = style.forwards, cross(style.forwards, (1, 0, 0))
    first, second = (closing, approach) if style.widest else (approach, closing)
    axes, angle = _towards(axes, axes @ first, _nearest_axis(model, axes @ first))
    axes, more = _towards(axes, axes @ second, _nearest_axis(model, axes @ second), rng.uniform(0.4, 1))
    approach, closing = axes @ approach, axes @ closing
    through = model.extent * rng.uniform(-0.7, 0.7, 3) * ((0.1, 1.2, 0.1) if model.round else 1)
    if model.handle is not None and rng.random() < 0.6:
        through, angle = model.handle, angle - 0.6
    if (offset := cast(model.field, through, approach)) == 1:
        return None
    surface, aims = through + offset * approach, np.zeros((2, 4))
    if style.widest:
        thickness = -cast(model.field, through, -approach) - offset
        inner = surface + approach * min(style.depth, 0.6 * thickness)
        near, far = cast(model.field, inner, closing), -cast(model.field, inner, -closing)
        if near == 1 or far - near > style.widest * scale:
            return None
        surface += closing * (near + far) / 2
        surface += approach * np.clip(cast(model.field, surface, approach), -0.03, 0.01)
        aims[0] = *(inner + closing * (near - 0.008) + 0.012 * axes[:, 0]), 1
        aims[1] = *(inner + closing * (far + 0.008) + 0.012 * axes[:, 0]), 0.5
    return rigid(axes, surface - axes @ style.centre * scale), aims, angle + more


def _settled(
    rng: Generator, model: Model, rig: HandRig, name: str, frame: Array, aims: Array, floor: Array, obstacles: Array
) -> Grasp:
    style = STYLES[name]
    fingers = style.fingers - (not style.enclosing and rng.random() < 0.4)
    touching, spread = np.arange(4) < fingers, rng.uniform(0, 0.13)
    idle = rng.choice([rng.uniform(-0.05, 0.3), rng.uniform(0.6, 0.95)]) if fingers < 3 else rng.uniform(0, 0.3)
    thumb = np.array([-0.1, 0.35, 0.15, 0.1] if style.widest else [-0.1, -0.35, 0.1, 0.1]) + rng.normal(0, 0.08, 4)
    angles = curled(np.where(touching, style.curl, idle) + rng.normal(0, 0.03, 4), spread, thumb, style.knuckles)
    angles[1:, 1] = np.where(touching, angles[1:, 1], idle)
    opened, closed = angles.copy(), angles.copy()
    opened[1 : fingers + 1, 1:], opened[0] = (-0.35, -0.1, -0.1), (0.4, thumb[1], -0.2, -0.2)
    closed[1 : fingers + 1, 1:] *= 1.6
    pulls = np.zeros(SPHERES)
    if style.enclosing:
        pulls[6:] = 70
    pulls[TIPS[: fingers + 1]] = 500
    pulls[TIPS[0]] = 700 if style.widest else 100
    problem = Problem(model.field, rig.arrays, frame, angles, pulls, aims, floor, obstacles)
    state, cost = settle(problem, np.r_[np.zeros(6), close_fingers(problem, opened, closed).ravel()], ITERATIONS)
    return Grasp(HandPose(*unpack(problem, state)), name, cost, problem)


def find_grasp(
    rng: Generator,
    model: Model,
    rig: HandRig,
    reach: Reach,
    viewer: Array,
    floor: Array,
    obstacles: Array = NO_OBSTACLES,
) -> Grasp | None:
    """`viewer` is the direction in which the object is shown. It, `floor` and `obstacles` are in the object's frame."""
    names = list(STYLES)
    liking, shy = dict(zip(names, rng.gumbel((0.3, 0.15, 0, -0.1, -0.35), 0.3), strict=True)), rng.uniform(0.2, 2.2)
    proposals = []
    for _ in range(PROPOSALS):
        name = names[rng.integers(len(names))]
        if proposal := _propose(rng, model, STYLES[name], reach.comfortable(), rig.scale):
            frame, aims, angle = proposal
            strain = 0.5 * max(angle, 0) ** 2 + 0.7 * reach.strain(frame)
            palm = frame[:3, 3] + 0.07 * frame[:3, 1]
            blocked = min(floor[:3] @ palm, floor[:3] @ frame[:3, 3]) + floor[3] < 0.02
            blocked |= bool((np.linalg.norm(obstacles[:, :3] - palm, axis=1) < 0.045).any())
            hiding = max(float(-frame[:3, 2] @ viewer), float(unit(palm) @ viewer), 0.0)
            # With no thumb against it, an open hand can only carry from below or help the other hand.
            slipping = name == "palm" and not len(obstacles) and frame[:3, 2] @ floor[:3] < 0.35
            proposals.append((strain + shy * hiding - liking[name] + 5 * blocked + 1.2 * slipping, name, frame, aims))
    proposals.sort(key=lambda proposal: proposal[0])
    grasps = []
    for rank, name, frame, aims in proposals[:SETTLED]:
        grasps.append((rank, _settled(rng, model, rig, name, frame, aims, floor, obstacles)))
        if grasps[-1][1].cost < GOOD_ENOUGH:
            break
    return min(grasps, key=lambda pair: 40 * pair[0] + pair[1].cost)[1] if grasps else None
