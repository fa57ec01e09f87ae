"""Which way the object's own axis points in each key frame, from three opinions that fail on different things."""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.types import Y_UP, Array
from mvhoi.models.photos.impression import Impression
from mvhoi.vision.image import ramp
from mvhoi.vision.masks import hull

ENCODER_SIGMAS = 0.8, 0.12  # The motion encoder's over the form network's own estimate, and the least that it is.
ELONGATED, OUTLINE_SIGMA = (1.5, 2.5), 0.2  # An outline's length over its width, as it comes to tell the axis so well.
ODD, DOUBT = (0.5, 0.8), 3  # The chances of a free form over which the form network's error grows so many times.
SPREADS = 0.08, 0.6  # The bounds on the result's, in radians.


def _long_axis(mask: Array) -> Array:
    """Of a mask's hull, which spans what fingers hide. Its length is its weight."""
    moments = cv2.moments(hull(mask).view(np.uint8))
    sizes, axes = np.linalg.eigh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    return np.r_[axes[:, 1] * Y_UP, 0] * ramp(np.sqrt(sizes[1] / (abs(sizes[0]) + 1e-9)), *ELONGATED) / OUTLINE_SIGMA


def stances(encoded: Array, impressions: Sequence[Impression], masks: Sequence[Array]) -> tuple[Array, Array]:
    """Unit axes (K, 3) and the radians (K,) by which they may be off, given the motion encoder's axes.

    The encoder knows boxes and cans best. The form network has seen every shape, and knows when it is unsure.
    """
    seen, spreads = np.array([one.up for one in impressions]), np.array([[one.spread] for one in impressions])
    sigmas = (
        np.maximum(ENCODER_SIGMAS[0] * spreads, ENCODER_SIGMAS[1])
        + np.linalg.norm(np.cross(encoded, seen), axis=1, keepdims=True) / 2
    )
    outlines = np.array(list(map(_long_axis, masks)))
    # A drill or a shoe has two axes, and both of these would go now by one and now by the other.
    outlines *= ramp(OUTLINE_SIGMA * np.percentile(np.linalg.norm(outlines, axis=1), 35), 0, 0.5)
    odd = ramp(np.mean([one.forms[list(Form).index(Form.FREE)] for one in impressions]), *ODD)
    # An outline says nothing of a lean towards the camera, so it takes the networks'.
    lean = (encoded + seen * np.sign((encoded * seen).sum(1, keepdims=True)))[:, 2] / 2
    outlines[:, 2] = (outlines * encoded).sum(1) * lean / np.maximum(1 - lean**2, 0.3)
    opinions = np.stack([encoded / sigmas, seen / spreads.clip(SPREADS[0]) / (1 + DOUBT * odd), outlines], 1)
    weights, axes = np.linalg.eigh(opinions.mT @ opinions)
    ups = axes[..., -1] * np.where((axes[..., -1] * (encoded + seen)).sum(1, keepdims=True) < 0, -1, 1)
    return ups, (1.4 / np.sqrt(weights[:, -1] - weights[:, -2] + 1e-6)).clip(*SPREADS)
