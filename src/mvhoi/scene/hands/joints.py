"""Each hand's joints in the key frames: found by the perception head, and made precise by the landmark network."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Label
from mvhoi.models.landmarks import SIDE, LandmarkReader, Landmarks, crop_round
from mvhoi.models.perception.percept import Hand, hand_size
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.image import sample_points

# Lengths are in a hand's `size`.
SHOWN_ERROR, HIDDEN_ERROR = 0.1, 0.25  # Of the landmark network, for a joint on a hand's pixels and for any other.
ROUGHEST = 0.2  # The head's own joints serve up to this error.
SAME_HAND, SETTLED = 0.9, 0.25  # Between two hands' joints; and how far they may move from the crop they were read in.
PRESENT = 0.8  # The network's probability.
ON_HAND = 0.7  # The share of joints in the window that lie on a hand or behind the object.
SEARCH_SIDE, SEARCH_TURNS = 0.8 * WINDOW, 6
SEARCH_EVERY = 3  # Key frames, after a search that found nothing.


def joints_apart(first: Array, second: Array) -> float:
    """How far two sets of joints are from each other across the view, in the first one's size."""
    return float(np.linalg.norm(first[:, :2] - second[:, :2], axis=1).mean() / hand_size(first))


def _read(reader: LandmarkReader, key: TrackedFrame, joints: Array) -> Hand | None:
    """The hand that is near these joints, if there is one."""
    assert key.percept
    for _ in range(3):
        found = reader.read(key.picture, crop_round(joints))
        moved, joints = joints_apart(found.joints, joints), found.joints
        if moved < SETTLED or found.presence < PRESENT / 4:
            break
    pixels, skin = joints[:, :2], key.percept.share(Label.HAND)
    inside = sample_points(key.inside.astype(np.float32), pixels, 0) > 0.5
    shown, possible = (
        sample_points(cv2.dilate(it, np.ones((9, 9))), pixels, 0) > 0.5 for it in (skin, skin + key.mask)
    )
    if found.presence < PRESENT or (shown & inside).sum() < 4 or possible[inside].mean() < ON_HAND:
        return None
    return Hand(joints, np.where(shown, SHOWN_ERROR, HIDDEN_ERROR) * hand_size(joints), found.right)


def _searched(reader: LandmarkReader, key: TrackedFrame, centre: Array) -> Landmarks:
    turns = (
        cv2.getRotationMatrix2D((0, 0), 360 * k / SEARCH_TURNS, SEARCH_SIDE / SIDE)[:, :2] for k in range(SEARCH_TURNS)
    )
    tries = (reader.read(key.picture, np.c_[turn, centre - turn @ np.full(2, SIDE / 2)]) for turn in turns)
    return max(tries, key=lambda one: one.presence)


def _is_new(joints: Array, found: Sequence[Hand]) -> bool:
    return len(found) < 2 and all(joints_apart(hand.joints, joints) > SAME_HAND for hand in found)


def _is_part_of(rough: Hand, found: Sequence[Hand]) -> bool:
    middle = rough.joints[:, :2].mean(0)
    return any(np.linalg.norm(hand.joints[:, :2] - middle, axis=1).min() < hand.size / 2 for hand in found)


def hands_in(reader: LandmarkReader, keys: Sequence[TrackedFrame]) -> Iterator[list[Hand]]:
    """For each key frame. A hand is followed from the one before, and sought where the head sees one that is not."""
    found, failed = list[Hand](), -SEARCH_EVERY
    for number, key in enumerate(keys):
        assert key.percept
        voted, searching = key.percept.hands(), number - failed >= SEARCH_EVERY
        earlier, found = found, [hand for hand in voted if hand.errors.mean() < SHOWN_ERROR * hand.size]
        for before in earlier:  # Windows follow the object, and so does a hand that holds it.
            hand = _read(reader, key, before.joints) if _is_new(before.joints, found) else None
            found += [hand] if hand and _is_new(hand.joints, found) else []
        for rough in voted:
            if not _is_new(rough.joints, found) or _is_part_of(rough, found):
                continue
            hand = _read(reader, key, rough.joints)
            if not hand and searching:
                hand = _read(reader, key, _searched(reader, key, rough.joints[:, :2].mean(0)).joints)
            hand = hand or (rough if rough.errors.mean() < ROUGHEST * rough.size else None)
            if hand and _is_new(hand.joints, found):
                found.append(hand)
            elif searching:
                failed = number
        yield found
