"""What the perception head makes of one window."""

from dataclasses import dataclass

import numpy as np

from mvhoi.core.types import WINDOW, Array, Label
from mvhoi.vision.image import pixel_grid, resize

JOINTS = 21
VOTE_GAIN = 4  # The head's offsets are this many times those in sides of the window, which brings them to about 1.
LEAST_CELLS = 2  # Of 16 pixels a side, that vote for a hand.


@dataclass(frozen=True, eq=False)
class Hand:
    joints: Array  # (21, 3) in MediaPipe's order: pixels of the window, and depth behind their mean in the same unit
    right: float  # the probability that it is a right hand


@dataclass(frozen=True, eq=False)
class Percept:
    classes: Array  # (len(Label), WINDOW / 2, WINDOW / 2) probabilities
    surface: Array  # (4, WINDOW / 4, WINDOW / 4)
    votes: Array  # (3 * JOINTS + 1, WINDOW / 16, WINDOW / 16)

    def share(self, *labels: Label, size: int = WINDOW) -> Array:
        """(size, size): the probability that a pixel is of any of these classes."""
        return resize(self.classes[list(labels)].sum(0), size)

    @property
    def normals(self) -> Array:
        """(S, S, 3) unit vectors."""
        return np.moveaxis(self.surface[:3] / np.linalg.norm(self.surface[:3], axis=0), 0, -1)

    @property
    def depth(self) -> Array:
        """(S, S) in pixels of the window, from an unknown plane. It is learnt on hands and held objects only."""
        return self.surface[3] * WINDOW

    def hands(self) -> list[Hand]:
        """By Hough voting: each cell of a hand votes for all its joints, and cells that agree are one hand."""
        cells = self.votes.shape[-1]
        weights = self.share(Label.HAND, size=cells).ravel()
        places = np.pad((pixel_grid(cells).reshape(-1, 1, 2) + 0.5) / cells, ((0, 0), (0, 0), (0, 1)))
        joints = self.votes[:-1].reshape(JOINTS, 3, -1).transpose(2, 0, 1) / VOTE_GAIN + places
        centres, found = joints.mean(1), list[Hand]()
        sizes = np.linalg.norm(joints - centres[:, None], axis=2).mean(1)
        # A forearm's votes are the least sure, being furthest from the joints.
        weights = weights * (weights > 0.5) / (1 + (np.linalg.norm(centres - places[:, 0], axis=1) / sizes) ** 4)
        agree = np.linalg.norm(centres[:, None] - centres, axis=2) < sizes[:, None]
        while (support := agree @ weights).max() > LEAST_CELLS / 2 and len(found) < 2:
            own = weights * agree[support.argmax()]
            right = np.average(1 / (1 + np.exp(-self.votes[-1].ravel())), weights=own)
            found.append(Hand(np.average(joints, 0, own) * WINDOW - (0.5, 0.5, 0), float(right)))
            weights = weights - own
        return found
