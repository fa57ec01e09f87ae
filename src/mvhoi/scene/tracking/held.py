"""With no click: finding the object that is held longest."""

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Label
from mvhoi.media.clip import Clip
from mvhoi.models.perception.view import Perception
from mvhoi.models.segmentation.selection import held_objects
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.masks import distance_transform

SAMPLES = 8, 32  # The fewest and the most frames that are looked at.
SAMPLE_SECONDS = 2
SAME_OBJECT = 0.5  # The Bhattacharyya coefficient of two views' colours.
NEARLY_AS_SURE = 0.9  # An earlier frame is preferred, as the product's front faces the camera there.


def held_longest(perception: Perception, clip: Clip, span: range) -> tuple[int, tuple[float, float]]:
    """A frame that shows it well, and a point on it. Detections in evenly spaced frames are grouped by colour."""
    count = int(np.clip(len(span) / float(clip.rate) / SAMPLE_SECONDS, *SAMPLES))
    found, colours, confidence = [], [], []
    for index in np.unique(np.linspace(span[0], span[-1], count).astype(int)).tolist():
        view = perception.view(clip.frame(index))
        for mask in held_objects(view)[:2]:
            y, x = np.unravel_index(distance_transform(mask).argmax(), mask.shape)
            found.append((index, view.box.from_crop(np.array([x, y]))))
            colours.append(ColourHistogram().add(colour_bins(view.picture)[mask]))
            confidence.append(view.percept.share(Label.HELD)[mask].mean())
    if not found:
        raise InputError(f"no hand is seen to hold anything in {clip.name}; point the object out with --click")
    roots = np.sqrt([one.density() for one in colours])
    own = ((roots @ roots.T > SAME_OBJECT) * confidence)[((roots @ roots.T > SAME_OBJECT) @ confidence).argmax()]
    index, (x, y) = found[int(np.argmax(own >= NEARLY_AS_SURE * own.max()))]
    return index, (x, y)
