"""Telling whether a track was made from a clip. A graded or re-encoded copy passes, and another take does not."""

from dataclasses import replace

import numpy as np

from mvhoi.core.types import Array, Track
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.vision.image import LUMA, blur, resize, to_bytes

CLOSEUPS = 4  # Spread through the clip, since two takes may start alike.
FLAT = 3.0  # Grey levels of contrast, under which a picture is only noise.
# The share of a picture's contrast that the best change of colours may leave unexplained. It is the mean over a
# close-up, and the peak over a whole frame, of which the object is a small part.
MOST_IN_CLOSEUP, MOST_IN_FRAME = 0.12, 0.6


def _closeup(frame: Frame, track: Track) -> Array:
    return resize(to_bytes(frame.read(track.window(frame.index), 64)), 32)


def fingerprinted(track: Track, clip: Clip) -> Track:
    """The track, marked as this clip's."""
    seen = np.flatnonzero(track.seen)
    frames = np.unique(seen[np.linspace(0, len(seen) - 1, CLOSEUPS).astype(int)])
    closeups = np.stack([_closeup(clip.frame(index), track) for index in frames.tolist()])
    return replace(track, thumbnail=clip.frame(track.at).thumbnail(), closeup_frames=frames, closeups=closeups)


def _unexplained(original: Array, copy: Array) -> Array:
    """The brightness that no grade accounts for, in the original's standard deviations. A grade is any cubic."""
    colours, wanted = blur(copy, 0.7).reshape(-1, 3) / 255, blur(original, 0.7).reshape(-1, 3) @ LUMA
    powers = np.c_[np.ones(len(colours)), colours, colours**2, colours**3]
    return (powers @ np.linalg.lstsq(powers, wanted)[0] - wanted) / (wanted.std() + FLAT)


def is_of_clip(track: Track, clip: Clip) -> bool:
    if (len(track.seen), track.size) != (len(clip), clip.size):
        return False
    if not len(track.closeups):  # Tracks of formats 1 and 2 have only the thumbnail.
        return bool(np.abs(_unexplained(track.thumbnail, clip.frame(track.at).thumbnail())).max() < MOST_IN_FRAME)
    return all(
        _unexplained(closeup, _closeup(clip.frame(index), track)).std() < MOST_IN_CLOSEUP
        for index, closeup in zip(track.closeup_frames.tolist(), track.closeups, strict=True)
    )
