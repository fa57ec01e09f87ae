"""What the key frames of a run show of each hand, linked from one to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Label, Poses
from mvhoi.models.perception.percept import Hand
from mvhoi.scene.depth import SIDE, Depths
from mvhoi.scene.hands.joints import joints_apart
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.image import resize, sample_points
from mvhoi.vision.masks import grow, signed_distance
from mvhoi.vision.rotations import unit
from mvhoi.vision.skinning import PARENTS

SKIN_POINTS = 32
NEAR = 40  # Pixels of the window from the object, within which a hand is worth fitting.
WELL_INSIDE = 6  # Pixels of the window within the object's mask, from which a joint is surely behind it.
SAME_HAND = 1.5  # How far it may move between key frames, in its joints' mean distances from their middle.
LONGEST_ABSENCE, FEWEST = 1, 5  # Key frames: without a hand, and with it.


def _along_bones(hand: Hand) -> Array:
    points = np.rint(hand.joints[:, :2] * SIDE / WINDOW).astype(np.int32)
    bones, thickness = np.stack([points, points[PARENTS]], 1), round(0.5 * hand.size * SIDE / WINDOW) + 1
    return cv2.polylines(np.zeros((SIDE, SIDE), np.uint8), bones, False, 1, thickness) > 0


@dataclass(frozen=True, eq=False)
class Sighting:
    """One hand in one key frame. Points are in the viewer's axes about the object's centre, in its units."""

    place: int  # in the run
    view: Poses  # from such points to the window
    hand: Hand
    joints: Array  # (21, 3)
    skin: Array  # (SKIN_POINTS, 3), spread over what shows of it
    normals: Array  # (SKIN_POINTS, 3)
    nearest: Array  # (21,) the greatest z of a joint that the object hides; infinite for the others
    outside: Array  # (SIDE, SIDE) pixels of the window from anywhere that a hand may be

    @classmethod
    def all_in(cls, place: int, key: TrackedFrame, hands: Sequence[Hand], pose: Poses, depths: Depths) -> list[Self]:
        assert key.percept
        percept, view, found = key.percept, pose.unturned().in_crop(key.box), []
        shown, mask = percept.share(Label.HAND, size=SIDE) > 0.5, resize(key.distance, SIDE) > 0
        possible = grow(mask, 1) | shown | ~key.inside[2::4, 2::4]
        outside = np.maximum(-signed_distance(possible), 0) * (WINDOW / SIDE)
        for hand in hands:
            own = shown & _along_bones(hand) & key.inside[2::4, 2::4]
            if not (own & grow(mask, NEAR * SIDE / WINDOW)).any():
                continue
            y, x = np.nonzero(inner if (inner := own & grow(shown, -1)).any() else own)
            y, x = (each[np.linspace(0, len(each) - 1, SKIN_POINTS).astype(int)] for each in (y, x))
            pixels, z = (np.c_[x, y] + 0.5) * (WINDOW / SIDE) - 0.5, depths.seen[y, x]
            # Each point of skin says how deep the joint nearest to it is.
            behind = hand.joints[:, 2] / view.scale[0]
            nearest = np.linalg.norm(pixels[:, None] - hand.joints[:, :2], axis=2).argmin(1)
            joints = view.lift(hand.joints[None, :, :2], (np.median(z + behind[nearest]) - behind)[None])[0]
            covered = sample_points(key.distance, hand.joints[:, :2] / 2, 0) > WELL_INSIDE
            limits = np.where(covered, sample_points(depths.back, hand.joints[:, :2] * SIDE / WINDOW), np.inf)
            skin = view.lift(pixels[None], z[None])[0]
            found.append(cls(place, view, hand, joints, skin, unit(percept.normals[y, x]), limits, outside))
        return found

    def apart(self, other: "Sighting") -> float:
        return joints_apart(self.joints, other.joints) + abs(self.hand.right - other.hand.right)


def linked(by_key: Sequence[Sequence[Sighting]]) -> list[tuple[int, list[Sighting]]]:
    """Each hand's side and its sightings in order. No two of one side overlap in time."""
    chains, ends = list[list[Sighting]](), list[int]()
    for key, sightings in enumerate(by_key):
        recent = [number for number, end in enumerate(ends) if key - end <= LONGEST_ABSENCE + 1]
        pairs = [(one.apart(chains[number][-1]), i, number) for i, one in enumerate(sightings) for number in recent]
        waiting = set(range(len(sightings)))
        for apart, i, number in sorted(pairs):
            if apart < SAME_HAND and i in waiting and ends[number] < key:
                chains[number].append(sightings[i])
                ends[number] = key
                waiting.remove(i)
        chains, ends = chains + [[sightings[i]] for i in waiting], ends + [key] * len(waiting)
    # Joints that are read only now and then are guesses, and a hand is better left as filmed than moved by those.
    chains = [chain for chain in chains if len(chain) >= min(FEWEST, (len(by_key) + 1) // 2)]
    sided: list[tuple[int, list[Sighting]]] = []
    for chain in sorted(chains, key=lambda chain: -abs(sum(one.hand.right - 0.5 for one in chain))):
        taken = {side for side, its in sided if its[0].place <= chain[-1].place and chain[0].place <= its[-1].place}
        likely = int(np.mean([one.hand.right for one in chain]) > 0.5)
        sided += [(side, chain) for side in (likely, 1 - likely) if side not in taken][:1]
    return sided
