"""What the perception head makes of one window."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvhoi.core.types import WINDOW, Array, Label
from mvhoi.vision.image import pixel_grid, resize
from mvhoi.vision.rotations import unit

JOINTS, DINO_SIDE = 21, 224
# What a product's pixels say of its bounding box, and in how many numbers. Directions are as seen along the ray to it.
BOX_PARTS = {
    "centre": 3,  # from the pixel, as a vote for a joint is; its depth is on the depth map's scale
    "up": 3,  # its own axis
    "facing": 4,  # cosine and sine of twice and of four times the yaw of its broad face; 0 where there is no such face
    "size": 3,  # the logs of its half height, and of its longer and shorter half sides
    "vertical": 3,  # against gravity
    "metres": 1,  # the log of the window's side, at its centre
    "round": 1,  # logits
    "resting": 1,
    "spreads": 2,  # the logs of the errors to be expected of `up` and of `vertical`
}
VOTE_GAIN = 4  # The head's offsets are this many times those in sides of the window, which brings them to about 1.
LEAST_CELLS = 2  # Of 16 pixels a side, that vote for a hand.
OTHER_SIDE = 0.8  # The difference in two cells' chances of a right hand, from which they are of two hands.


def hand_size(joints: Array) -> Array:
    """The mean distance of joints (..., 21, 3) from their middle."""
    return np.linalg.norm(joints - joints.mean(-2, keepdims=True), axis=-1).mean(-1)


@dataclass(frozen=True, eq=False)
class Hand:
    joints: Array  # (21, 3) in MediaPipe's order: pixels of the window, and depth behind their mean in the same unit
    errors: Array  # (21,) pixels, that are to be expected of them
    right: float  # the probability that it is a right hand

    @property
    def size(self) -> float:
        return float(hand_size(self.joints))


@dataclass(frozen=True, eq=False)
class BoundingBox:
    """What the fits use of a product's box."""

    half: Array  # (3,) pixels of the window: half its height, and its longer and shorter half sides
    vertical: Array  # (3,) against gravity, as seen along the ray to it
    metres: float  # for each pixel
    resting: float  # the probability that it stands or lies on something


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-logits))


@dataclass(frozen=True, eq=False)
class Percept:
    classes: Array  # (len(Label), WINDOW / 2, WINDOW / 2) probabilities
    surface: Array  # (4, WINDOW / 4, WINDOW / 4)
    votes: Array  # (3 * JOINTS + 1, WINDOW / 16, WINDOW / 16)
    spreads: Array  # (JOINTS, WINDOW / 16, WINDOW / 16)
    amodal: Array  # (2, WINDOW / 4, WINDOW / 4) probabilities
    box: Array  # (sum of BOX_PARTS, WINDOW / 16, WINDOW / 16)

    def share(self, *labels: Label, size: int = WINDOW) -> Array:
        """(size, size): the probability that a pixel is of any of these classes."""
        return resize(self.classes[list(labels)].sum(0), size)

    @property
    def normals(self) -> Array:
        """(S, S, 3) unit vectors, each as seen along its pixel's ray."""
        return np.moveaxis(self.surface[:3] / np.linalg.norm(self.surface[:3], axis=0), 0, -1)

    @property
    def depth(self) -> Array:
        """(S, S) in pixels of the window, behind an unknown plane. It is true near the hands and the product only."""
        return self.surface[3] * WINDOW

    @cached_property
    def _places(self) -> Array:
        """(cells, 3): the middle of each cell that votes, in sides of the window."""
        cells = self.votes.shape[-1]
        return np.pad((pixel_grid(cells).reshape(-1, 2) + 0.5) / cells, ((0, 0), (0, 1)))

    def hands(self) -> list[Hand]:
        """By Hough voting: each cell of a hand votes for all its joints, and cells that agree are one hand."""
        cells, spreads = self.votes.shape[-1], self.spreads.reshape(JOINTS, -1).T
        joints = self.votes[:-1].reshape(JOINTS, 3, -1).transpose(2, 0, 1) / VOTE_GAIN + self._places[:, None]
        centres, found = joints.mean(1), list[Hand]()
        sizes = hand_size(joints)
        # A forearm's votes are the least sure, being furthest from the joints.
        weights = self.share(Label.HAND, size=cells).ravel()
        weights = weights * (weights > 0.3) / (1 + (np.linalg.norm(centres - self._places, axis=1) / sizes / 2) ** 4)
        sides, agree = _sigmoid(self.votes[-1].ravel()), np.linalg.norm(centres[:, None] - centres, axis=2) < sizes
        agree &= np.abs(sides[:, None] - sides) < OTHER_SIDE
        while (support := weights @ agree * (weights > 0)).max() > LEAST_CELLS / 2 and len(found) < 2:
            own = weights * agree[:, support.argmax()]
            sure = own[:, None] / spreads**4
            place = (joints * sure[..., None]).sum(0) / sure.sum(0)[:, None] * WINDOW - (0.5, 0.5, 0)
            errors = (spreads * sure).sum(0) / sure.sum(0) * np.average(sizes, weights=own) * WINDOW
            found.append(Hand(place, errors, float(np.average(sides, weights=own))))
            weights = weights - own
        return found

    def bounding_box(self, mask: Array) -> BoundingBox:
        """Of the product that a square mask marks, from the votes of its cells."""
        weights = resize(mask.astype(np.float32), self.box.shape[-1]).ravel() ** 2 + 1e-9
        ends = np.cumsum([*BOX_PARTS.values()])[:-1]
        mean = dict(
            zip(BOX_PARTS, np.split(np.average(self.box.reshape(len(self.box), -1), 1, weights), ends), strict=True)
        )
        metres, resting = float(np.exp(mean["metres"][0]) / WINDOW), float(_sigmoid(mean["resting"][0]))
        return BoundingBox(np.exp(mean["size"]) * WINDOW, unit(mean["vertical"]).astype(float), metres, resting)
