"""How a person moves a product through a clip."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array
from mvhoi.data.studio.body import Body, below, bone, outwards, pivoted
from mvhoi.data.studio.grasp import GOOD_ENOUGH, Grasp
from mvhoi.data.studio.mesh import rigid, rotation
from mvhoi.data.studio.products import Model
from mvhoi.data.studio.regrasp import STEP, SlidingGrip, cover, regrasp, yaw
from mvhoi.data.studio.staging import Layout, Moment, free_hand, reach_for, second_grasp
from mvhoi.vision.hand import HandPose

ACTIONS = {"turn": 0.55, "show": 0.2, "pick": 0.25}
MAX_SPEED, WRIST_TURN = np.radians(20), np.radians(40)  # a frame; the most that a hand turns with the product
CANDIDATES = 14  # grasps to choose among
FAIR_COVER, COVER_COST = 0.22, 300.0  # the share of the product that a hand may hide for free, and the cost of more
STRAIN_COST = 20.0  # of a wrist at the limit of comfort
JERK_COST, COLLISION_COST = 150.0, 5000.0  # for each radian that a joint jumps, and each metre of penetration


def wander(rng: Generator, frames: int, amounts: Array, pace: float = 1.0) -> Array:
    """(frames, len(amounts)): smooth random motion of about these sizes."""
    rates, phases = pace * rng.uniform(0.03, 0.16, (3, len(amounts))), rng.uniform(0, 2 * np.pi, (3, len(amounts)))
    return np.sin(np.arange(frames)[:, None, None] * rates + phases).sum(1) * amounts * 0.6


def sample(values: Array, time: float) -> Array:
    """Values that are given for each frame, at a time between frames."""
    time = min(max(time, 0), len(values) - 1)
    first = int(time)
    return values[first] + (time - first) * (values[min(first + 1, len(values) - 1)] - values[first])


def _ease(progress: Array) -> Array:
    return (1 - np.cos(np.pi * np.clip(progress, 0, 1))) / 2


def _turning(rng: Generator, frames: int, turn: float) -> Array:
    """Radians in each frame: a turn, a pause, and the way back, over and over."""
    sweep = abs(turn) * np.pi / 2 + 1e-6
    length = max(min(sweep / np.radians(rng.uniform(3, 12)), frames - 8), sweep / MAX_SPEED)
    legs, into = np.divmod(np.maximum(np.arange(frames) - rng.uniform(1, 5), 0), length + rng.uniform(4, 12))
    return turn * np.where(legs % 2, 1 - _ease(into / length), _ease(into / length))


@dataclass(frozen=True, eq=False)
class Script:
    """The motion in each of T frames, from the layout's pose."""

    shift: Array  # (T, 3) metres
    lean: Array  # (T, 3) rotation vectors in the world
    spin: Array  # (T,) radians about the product's own y axis
    slip: float  # the share of the spin that the hands do not follow
    release: Array  # (T,) from 0 while the hands hold on, to 1 when they have withdrawn
    nod: Array  # (T, 3) rotation vectors of the head
    fidget: Array  # (T, 3) metres, of a free hand

    @classmethod
    def random(cls, rng: Generator, frames: int, action: str, turn: float, side: int) -> Self:
        shift, lean = wander(rng, frames, np.array([0.025, 0.018, 0.02])), wander(rng, frames, np.full(3, 0.1))
        spin, release, progress = _turning(rng, frames, turn), np.zeros(frames), np.linspace(0, 1, frames)
        if action == "pick":
            lift = _ease((progress - 0.25) / 0.23) * _ease((0.79 - progress) / 0.23)
            rise = np.array([outwards(side) * rng.normal(0, 0.02), rng.uniform(0.09, 0.15), rng.normal(0, 0.02)])
            shift, lean, spin = lift[:, None] * (rise + shift), lift[:, None] ** 2 * lean, lift**2 * turn
            release = 1 - _ease(progress / 0.24) * _ease((1 - progress) / 0.2)
        slip = 1 - WRIST_TURN / abs(turn) if abs(turn) > WRIST_TURN else 0.0
        head, free = wander(rng, frames, np.array([0.05, 0.1, 0.04])), wander(rng, frames, np.array([0.012, 0, 0.012]))
        return cls(shift, lean, spin, slip, release, head, free)

    @property
    def last_slip(self) -> float:
        return float(self.slip * self.spin[np.abs(self.spin).argmax()])


@dataclass(frozen=True, eq=False)
class Performance:
    body: Body
    layout: Layout
    script: Script
    model: Model
    hands: tuple[SlidingGrip | HandPose, ...]  # left and right: on the product, or free in the world
    offset: Array  # (3,) of the product's centre, in the frame that the script moves

    @classmethod
    def rehearse(cls, rng: Generator, body: Body, layout: Layout, script: Script, model: Model) -> Self | None:
        """With the best of several grasps: one that lasts through the turn and leaves the product in view."""
        found = [reach_for(rng, body, model, layout, layout.side) for _ in range(CANDIDATES)]
        if not (grasps := [grasp for grasp in found if grasp]):
            return None
        best = min(grasps, key=lambda grasp: _awkwardness(grasp, model, body, layout, script))
        helps = not script.slip and rng.random() < np.interp(model.extent.max(), (0.04, 0.12), (0.2, 0.9))
        second = second_grasp(rng, body, model, layout, best) if helps else None
        raised = not layout.resting and rng.random() < 0.25
        other = SlidingGrip.of(second, 0) if second else free_hand(rng, body, model, layout, 1 - layout.side, raised)
        hands = SlidingGrip.of(best, script.last_slip), other
        return cls(body, layout, script, model, hands[::-1] if layout.side else hands, np.zeros(3))

    def with_product(self, rng: Generator, model: Model) -> Self:
        """The same motion with another product, which stands on the same table or is level where it is held."""
        rig, main = self.body.rig, self.hands[self.layout.side]
        assert isinstance(main, SlidingGrip)
        contact = rig.spheres_at(main.grasp.pose)[:, 1].mean() / self.model.extent[1]
        level = -1 if self.layout.resting else np.clip(contact, -1, 1)
        offset = np.array([0, level * (self.model.extent[1] - model.extent[1]), 0])
        hands = [
            SlidingGrip.of(regrasp(rng, hand.grasp, model, offset, rig, self.layout.viewer), hand.end)
            if isinstance(hand, SlidingGrip)
            else hand
            for hand in self.hands
        ]
        return replace(self, model=model, hands=tuple(hands), offset=offset)

    def pose(self, time: float) -> Array:
        """(4, 4): the product in the world."""
        script, layout = self.script, self.layout
        carried = rigid(
            rotation(sample(script.lean, time)) @ layout.pose[:3, :3], layout.subject + sample(script.shift, time)
        )
        return carried @ yaw(float(sample(script.spin, time))) @ rigid(offset=self.offset)

    def hands_at(self, time: float) -> list[HandPose]:
        """The left and the right, in the world."""
        script, pose, release = self.script, self.pose(time), float(sample(self.script.release, time))
        slip, fidget = script.slip * float(sample(script.spin, time)), rigid(offset=sample(script.fidget, time))
        return [
            hand.at(slip, release).moved(pose) if isinstance(hand, SlidingGrip) else hand.moved(fidget)
            for hand in self.hands
        ]

    def at(self, time: float) -> Moment:
        script, release = self.script, float(sample(self.script.release, time))
        torso, neck = self.layout.torso.copy(), self.body.joints[bone("neck02")]
        torso[below(bone("neck02"))] @= pivoted(rotation(sample(script.nod, time)), neck, neck)
        holding = np.array([isinstance(hand, SlidingGrip) and release < 0.05 for hand in self.hands])
        return Moment(self.body.posed(torso, self.hands_at(time), self.layout.flares), self.pose(time), holding)


def _awkwardness(grasp: Grasp, model: Model, body: Body, layout: Layout, script: Script) -> float:
    """The grasp's cost through the turn, with what it hides, the wrist's strain, jerks and collisions on release."""
    grip, side = SlidingGrip.of(grasp, script.last_slip, 4 * STEP), layout.side
    covers, strains, shoulder = [], [], body.shoulder(layout.torso, side)
    for spin in np.linspace(script.spin.min(), script.spin.max(), 7):
        hand, pose = grip.at(script.slip * spin), layout.pose @ yaw(spin)
        covers.append(cover(body.rig.spheres_at(hand), model, layout.viewer @ yaw(spin)[:3, :3]))
        strains.append(body.wrist_strain(shoulder, pose @ hand.frame, side, layout.flares[side]))
    # An open palm can spin a product that stands on it, but cannot lift one.
    unopposed = grasp.style == "palm" and (layout.resting or grasp.pose.frame[1, 2] < 0.7)
    feeble = grasp.style == "pinch" and model.extent.max() > 0.05
    cost = max(grip.cost, GOOD_ENOUGH) + COVER_COST * (max(max(covers) - FAIR_COVER, 0) + unopposed + 0.1 * feeble)
    cost += STRAIN_COST * max(strains) + JERK_COST * np.abs(np.diff(grip.states, axis=0)).max()
    return cost + (COLLISION_COST * grip.way_out[1] if script.release.any() else 0)
