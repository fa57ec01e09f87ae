"""The product's size and its place in the old object's axes, by contact with the hands and with what it rests on."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import UP, Array, Product, Track
from mvhoi.priors.contacts import Contacts
from mvhoi.priors.level import lift
from mvhoi.vision.distance import Field, distance_field, distances
from mvhoi.vision.fitting.trajectory import solve_trajectory
from mvhoi.vision.rotations import rotvec_between

SAMPLES = 24  # Moments by which the size and the main place are chosen.
# Standard deviations, in metres and in log size
CONTACT, SUPPORT = 0.008, 0.0003  # The first is about what fingers can make up by opening or closing.
PLACE = np.array([0.015, 0.005, 0.015])  # From being centred, at the level that shows it well.
USUAL_SIZE, SAME_BULK = 0.18, 0.18
LARGER = 0.05, 0.2  # The most that the second makes it wider, and longer, than the old object.
MOST_RESIZED = -0.3, 0.1  # From the mean of those, for the sake of a grip. A giant looks worse than a loose finger.
WIDEST_GRIP = 0.07  # What one hand closes round with ease. Only a wider old object shows that more is held.
DRIFT, SPUN, AT_REST = 0.0007, 0.015, 1e-6  # Of the place's change: in a frame, for each radian turned, and at rest.
WANDER = np.array([0.012, 0.005, 0.012])  # From the main place.
UNCOVERED = 0.3  # The share of the hole that stays in view, where none of it is ever seen.
TURNED_OVER = 8  # The cost of laying the product's own axis across the old object's.
ELONGATED = 1.6  # Length over the next side.


@lru_cache(1)
def _field_of(product: Product) -> Field:
    return distance_field(product.vertices[product.faces].astype(float), 0.5 * float(product.radius))


@dataclass(frozen=True, eq=False)
class Placement:
    """The product's point p is at `origins + size * axes @ p`, in metres and the old object's axes."""

    product: Product
    axes: Array  # (3, 3)
    size: Array  # (K, B, 1), or what broadcasts to it
    origins: Array  # (K, B, 3), likewise

    def distances(self, points: Array) -> Array:
        """From points (K, B, C, 3) to its surface, negative inside."""
        local = (points - self.origins[..., None, :]) @ self.axes / self.size[..., None]
        return distances(_field_of(self.product), local) * self.size

    def heights(self, normals: Array, old: Array) -> Array:
        """(K, B, 1): how far it floats above the planes (K, 3) on which an object of the extent `old` rested."""
        lowest = (normals @ self.axes @ self.product.vertices[:: len(self.product.vertices) // 4000 + 1].T).min(1)
        floor = -np.abs(normals[:, 1]) * old[1] - np.hypot(*(normals * old)[:, ::2].T)
        return self.origins @ normals[..., None] + self.size * lowest[:, None, None] - floor[:, None, None]


def _ways_round(track: Track, product: Product, turn: Array) -> list[tuple[Array, float]]:
    """Upright as the old object is; and, at a cost, with its long axis along that one's."""
    halves = track.extent, np.abs(turn) @ product.extent
    (old, new), long = map(np.argmax, halves), [one.max() > ELONGATED * np.median(one) for one in halves]
    if old == new or not all(long):
        return [(turn, 0)]
    quarter = np.pi / 2 * np.cross(np.eye(3)[new], np.eye(3)[old])
    turned = [Rotation.from_rotvec(way * quarter).as_matrix() @ turn for way in (1, -1)]
    return [(turn, 0), (max(turned, key=lambda axes: UP @ track.poses.rotation[track.at] @ axes @ UP), TURNED_OVER)]


def _uncovered(old: Array, new: Array, centres: Array) -> Array:
    """The share of the old object's front that a box of the extent `new` leaves in view."""
    overlap = np.minimum(old, centres + new) - np.maximum(-old, centres - new)
    return 1 - (overlap / old / 2).clip(0)[..., :2].prod(-1)


def _main_place(track: Track, product: Product, axes: Array, size: float | None) -> tuple[Placement, float]:
    seen, old, new = np.flatnonzero(track.seen), track.extent * track.metres, np.abs(axes) @ product.extent
    moments = np.unique(seen[np.linspace(0, len(seen) - 1, SAMPLES).astype(int)])
    contacts, normals = Contacts.of(track, moments), np.unique(track.support[seen].round(1), axis=0)
    held = max(contacts.weights.max(-1).sum(), 1)
    normals = normals[normals.any(1)]
    # It covers as much of the picture as the old object did, if that makes it no wider to hold.
    wide, long = np.log(np.sort(old)[1:] / np.sort(new)[1:])
    bulk = min((wide + long) / 2, wide + LARGER[0], long + LARGER[1])
    wanted = [(bulk, SAME_BULK), *[(np.log(product.metres or 1), USUAL_SIZE)] * bool(product.metres)]
    largest = np.inf if size else np.log(max(WIDEST_GRIP / 2, np.sort(old)[1]) / new.min())
    wanted = [(np.log(size), 1e-4)] if size else wanted

    invented = track.invented[seen].mean()

    def placed(states: Array) -> Placement:
        return Placement(product, axes, np.exp(states[..., 3:]), states[..., :3])

    def level(log_size: float) -> Array:
        return UP * lift(track.grip, old[1], np.exp(log_size) * new[1])

    def residuals(states: Array) -> list[Array]:
        trial = placed(states)
        by_moment = [part / held**0.5 for part in contacts.residuals(trial.distances(contacts.centres), CONTACT)]
        by_moment.append(trial.heights(normals, old) / SUPPORT)
        priors = [(states[..., :3] - [level(one) for one in states[0, :, 3]]) / PLACE]
        priors.append(invented * _uncovered(old, np.exp(states[..., 3:]) * new, states[..., :3]) / UNCOVERED)
        priors += [(states[..., 3] - mean) / sigma for mean, sigma in wanted]
        return [*(part.swapaxes(0, 1)[None] for part in by_moment), *priors]

    start = min(np.average([mean for mean, _ in wanted], weights=[sigma**-2 for _, sigma in wanted]), largest)
    limits, scales = (
        [np.r_[[way * np.inf] * 3, start + most] for way, most in zip((-1, 1), MOST_RESIZED, strict=True)],
        np.r_[[0.004] * 3, 0.05],
    )
    state, cost = solve_trajectory(np.r_[level(start), start][None], residuals, scales, 0, (limits[0], limits[1]), 15)
    return placed(state[:, None]), cost


def place(
    track: Track, product: Product, turn: Array, size: float | None, scale: float, moments: Array, runs_on: Array
) -> Placement:
    """At K moments, of which `runs_on` (K - 1,) marks those that the next follows without a break.

    `size` is the metres in a unit of the product, if the user knows it, and `scale` a factor on that.
    """
    ways = [(*_main_place(track, product, axes, size), extra) for axes, extra in _ways_round(track, product, turn)]
    main = min(ways, key=lambda way: way[1] + way[2])[0]
    if scale != 1:
        main = _main_place(track, product, main.axes, scale * main.size.item())[0]
    contacts, old = Contacts.of(track, moments), track.extent * track.metres
    normals = track.support[moments]

    def residuals(origins: Array) -> list[Array]:
        trial = replace(main, origins=origins)
        by_hands = contacts.residuals(trial.distances(contacts.centres), CONTACT)
        return [*by_hands, trial.heights(normals, old) / SUPPORT, (origins - main.origins) / WANDER]

    # It may shift towards the hand that takes it, or stay by the fingers as they spin it.
    turns = np.linalg.norm(
        rotvec_between(*(track.poses.rotation[each] for each in (moments[:-1], moments[1:]))), axis=1
    )
    drift = np.where(normals[1:].any(1), AT_REST, DRIFT * np.sqrt(np.diff(moments)) + SPUN * turns)
    stiffness = (runs_on / drift)[:, None]
    origins = solve_trajectory(main.origins[0].repeat(len(moments), 0), residuals, np.full(3, 0.004), stiffness)[0]
    return replace(main, origins=origins[:, None])
