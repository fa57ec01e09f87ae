"""Keeping a grasp while the object turns between the fingers, or when another takes its place."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.types import Array
from mvhoi.data.studio.contact import Problem, clearance, settle, unpack
from mvhoi.data.studio.grasp import GOOD_ENOUGH, STYLES, Grasp, Reach, find_grasp
from mvhoi.data.studio.mesh import basis, rigid, rotation
from mvhoi.data.studio.products import Model
from mvhoi.vision.hand import HandPose, HandRig, curled, posed_spheres
from mvhoi.vision.rotations import unit

STEP, SMOOTHING = np.radians(3), np.radians(12)  # of the object's slip, between solutions and in the filter over them
OPEN_HAND = curled(np.full(4, -0.08), 0.08, np.array([0.3, 0.2, -0.15, -0.1]), 3)


def yaw(angle: float) -> Array:
    return rigid(rotation((0, angle, 0)))


def _anchored(problem: Problem, pose: HandPose) -> Problem:
    """The same contacts, sought near this pose and with no set places for the fingertips."""
    return problem._replace(frame=pose.frame, angles=np.ascontiguousarray(pose.angles), aims=np.zeros((2, 4)))


def _start(pose: HandPose) -> Array:
    return np.r_[np.zeros(6), pose.angles.ravel()]


def _withdrawn(pose: HandPose, away: Array, release: float) -> HandPose:
    angles = pose.angles + (OPEN_HAND - pose.angles) * 0.8 * (1 - (1 - release) ** 3)
    return HandPose(rigid(offset=0.11 * release**1.5 * away) @ pose.frame, angles)


@dataclass(frozen=True, eq=False)
class SlidingGrip:
    """A hand that stays about where it is while the object slips round its own y axis, the fingers following it."""

    grasp: Grasp  # before any slip
    end: float  # the last slip, in radians
    states: Array  # (N, 26) at even steps of slip, with their shifts in the frame that does not slip
    cost: float

    @classmethod
    def of(cls, grasp: Grasp, end: float, step: float = STEP) -> Self:
        state, states, costs = _start(grasp.pose), [], []
        for slip in np.linspace(0, end, int(abs(end) / step) + 2):
            state[:3] = state[:3] @ yaw(slip)[:3, :3]
            state, cost = settle(_anchored(grasp.problem, grasp.pose.moved(yaw(-slip))), state, 6)
            state[:3] = yaw(slip)[:3, :3] @ state[:3]
            states.append(state.copy())
            costs.append(cost)
        return cls(
            grasp, end, gaussian_filter1d(np.array(states), SMOOTHING / step, 0, mode="nearest"), float(np.mean(costs))
        )

    @cached_property
    def way_out(self) -> tuple[Array, float]:
        """The clearest direction in which to withdraw the hand, and how deep it cuts into the object, in metres."""
        pose, problem = self.grasp.pose, self.grasp.problem

        def penetration(away: Array) -> float:
            hands = [_withdrawn(pose, away, release) for release in (0.15, 0.3, 0.5, 0.7, 1)]
            spheres = np.concatenate([posed_spheres(problem.rig, hand.frame, hand.angles) for hand in hands])
            return max(0.0, *(-clearance(problem, sphere) for sphere in spheres))

        angles = STYLES[self.grasp.style].approach + np.array([0, -0.5, 0.5, -1])
        backwards = -np.c_[np.zeros(4), np.cos(angles), np.sin(angles)] @ pose.frame[:3, :3].T
        ways = unit(np.r_[backwards + 0.4 * problem.floor[:3], backwards])
        return min(((away, penetration(away)) for away in ways), key=lambda way: round(way[1], 3))

    def at(self, slip: float, release: float = 0.0) -> HandPose:
        """The hand in the object's frame. `release` runs from 0, holding on, to 1, open and withdrawn."""
        if not self.end:
            return _withdrawn(self.grasp.pose, self.way_out[0], release) if release else self.grasp.pose
        places = np.linspace(0, 1, len(self.states))
        state = np.array([np.interp(slip / self.end, places, column) for column in self.states.T])
        pose = HandPose(*unpack(_anchored(self.grasp.problem, self.grasp.pose), state)).moved(yaw(-slip))
        # Smoothing cuts corners, so the contacts are settled once more.
        problem = _anchored(self.grasp.problem, pose)
        return HandPose(*unpack(problem, settle(problem, _start(pose), 4)[0]))


def regrasp(rng: Generator, grasp: Grasp, model: Model, offset: Array, rig: HandRig, viewer: Array) -> Grasp:
    """The nearest good grasp of another object, whose centre is at `offset` in the first one's frame."""
    shift, old = rigid(offset=-offset), grasp.problem
    pose, floor = grasp.pose.moved(shift), old.floor + np.r_[0, 0, 0, old.floor[:3] @ offset]
    obstacles = old.obstacles - np.r_[offset, np.zeros(4)]
    problem = _anchored(old, pose)._replace(field=model.field, floor=floor, obstacles=obstacles)
    state, cost = settle(problem, _start(pose), 25)
    options = [Grasp(HandPose(*unpack(problem, state)), grasp.style, cost, problem)]
    reach = Reach(
        lambda: pose.frame[:3, :3] @ rotation(rng.normal(0, 0.2, 3)),
        lambda frame: float(np.square(frame - pose.frame).sum()),
    )
    while min(option.cost for option in options) > GOOD_ENOUGH and len(options) < 5:
        found = find_grasp(rng, model, rig, reach, viewer, floor, obstacles)
        options.append(found or options[0])
    return min(options, key=lambda option: option.cost)


def cover(spheres: Array, model: Model, viewer: Array) -> float:
    """About what share of the object a hand's spheres hide, seen from the direction `viewer`."""
    axes = basis(viewer, (0, 1, 0.01))
    spheres, outline = spheres[spheres[:, :3] @ viewer > 0], (model.points @ axes)[:, ::2]
    grid = np.stack(np.meshgrid(*np.linspace(outline.min(0), outline.max(0), 12).T), -1).reshape(-1, 1, 2)
    return float((np.linalg.norm(grid - (spheres[:, :3] @ axes)[:, ::2], axis=2) < 1.3 * spheres[:, 6]).any(1).mean())
