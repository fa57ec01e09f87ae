"""Frames of a clip that can stand for photos of its own object."""

import numpy as np

from mvhoi.core.types import Track
from mvhoi.vision.masks import solidity

VIEWS, VIEWS_APART = 4, np.radians(25)


def most_different_frames(track: Track) -> list[int]:
    """Of the frames in which fingers hide least, a few that see the object from directions far apart."""
    frames = np.flatnonzero(track.seen)
    frames = frames[:: len(frames) // 200 + 1]
    clear = np.array([solidity(track.layers[frame].mask > 127) for frame in frames.tolist()])
    ways, chosen = track.poses.rotation[frames, 2], [int(np.argmax(clear + track.poses.rotation[frames, 2, 2]))]
    while len(chosen) < VIEWS:
        apart = np.arccos(np.clip(ways @ ways[chosen].T, -1, 1)).min(1)
        if apart.max() < VIEWS_APART:
            break
        chosen.append(int(np.argmax(np.where(apart < VIEWS_APART, -1, apart * clear**2))))
    return frames[chosen].tolist()
