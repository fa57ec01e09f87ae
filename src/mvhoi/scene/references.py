"""Frames of a clip that can stand for photos of its own object."""

import numpy as np

from mvhoi.core.types import Track
from mvhoi.vision.masks import solidity

VIEWS = 4  # The most that are chosen.
VIEWS_APART = np.radians(25)  # The least angle between their viewing directions.
CANDIDATES = 200  # The most frames that are considered, since each one's mask is read from disk.


def most_different_frames(track: Track) -> list[int]:
    """Farthest-point sampling of viewing directions, from a frontal one, preferring frames with little occlusion."""
    frames = np.flatnonzero(track.seen)
    frames = frames[:: len(frames) // CANDIDATES + 1]
    # Fingers cut notches in the mask, which lower its solidity.
    unoccluded = np.array([solidity(track.layers[frame].mask > 127) for frame in frames.tolist()])
    directions = track.poses.rotation[frames, 2]
    chosen = [int(np.argmax(unoccluded + directions[:, 2]))]
    while len(chosen) < VIEWS:
        apart = np.arccos(np.clip(directions @ directions[chosen].T, -1, 1)).min(1)
        if apart.max() < VIEWS_APART:
            break
        chosen.append(int(np.argmax(np.where(apart < VIEWS_APART, -1, apart * unoccluded**2))))
    return frames[chosen].tolist()
