"""Re-identification: telling the object from its twins and neighbours, and where to seek it once it is lost."""

import cv2
import numpy as np

from mvhoi.core.types import Array, Box, Label
from mvhoi.media.frame import Frame
from mvhoi.models.perception.view import View
from mvhoi.models.segmentation.proposals import Selection
from mvhoi.models.segmentation.selection import held_objects
from mvhoi.scene.tracking.frames import agree
from mvhoi.vision.crops import MARGIN, window_round
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import to_bytes

# Bhattacharyya coefficients of colour histograms: to stay the object, to be worth a look, and to be it again.
LIKE_TRACKED, LIKE_CANDIDATE, LIKE_REDETECTED = 0.25, 0.35, 0.6
# After a cut to other people or another room, it takes more: many products are white boxes.
LIKE_SETTING, LIKE_ELSEWHERE = (0.5, 0.8), 0.85
SURE = 0.55  # SAM's predicted IoU, for a re-detection.
SEARCH_SIDE = 192  # At which a frame is searched for the object's colours.


def _is_held(found: Selection) -> bool:
    return found.share(Label.HELD) > found.share(Label.OBJECT)


def _colours_of(found: Selection) -> tuple[ColourHistogram, ColourHistogram]:
    """Its own, and those of its setting."""
    bins = colour_bins(found.view.picture)
    return ColourHistogram().add(bins[found.mask]), ColourHistogram().add(bins[found.view.inside & ~found.mask])


class Identity:
    """What has been seen of the object so far."""

    def __init__(self) -> None:
        self._colours, self._latest_colours, self._setting = ColourHistogram(), ColourHistogram(), ColourHistogram()
        self._latest: Selection | None = None
        self._latest_index, self._after_cut = -1, False
        self._stays_put = False  # It was last seen whole and at rest, in this shot.
        self._carried = False  # It has not come to rest since it was seen in a hand, which may be out of view.

    def cut(self) -> None:
        """A new shot begins, in which the object may be anywhere."""
        self._stays_put, self._after_cut = False, True

    def learn(self, found: Selection, index: int, whole: bool) -> None:
        """`whole` says that it is clear of the edge of this frame."""
        self._latest_colours, setting = _colours_of(found)
        self._colours.counts += self._latest_colours.counts
        self._setting.counts += setting.counts
        unmoved = self._latest is None or agree(self._latest.seen_in(found.view), found.mask)
        at_rest = unmoved and not _is_held(found) and (not self._carried or index != self._latest_index)
        self._carried = _is_held(found) or (self._carried and not at_rest)
        self._latest, self._latest_index, self._stays_put, self._after_cut = found, index, whole and at_rest, False

    def _likeness(self, picture: Array, mask: Array) -> float:
        colours = ColourHistogram().add(colour_bins(picture)[mask])
        return max(colours.likeness(self._colours), colours.likeness(self._latest_colours))

    def is_still(self, found: Selection) -> bool:
        """Whether what is where the object should be is still that."""
        return self._likeness(found.view.picture, found.mask) >= LIKE_TRACKED

    def is_again(self, found: Selection) -> bool:
        """Whether what is elsewhere is the object. A twin looks the same, but what was carried off comes back held."""
        assert self._latest is not None
        setting = _colours_of(found)[1].likeness(self._setting) if self._after_cut else 1
        needed = np.interp(setting, LIKE_SETTING, (LIKE_ELSEWHERE, LIKE_REDETECTED))
        if found.proposal.quality < SURE or self._likeness(found.view.picture, found.mask) < needed:
            return False
        in_place = self._latest.seen_in(found.view)[found.mask].mean() > 0.5
        return bool(_is_held(found) or in_place or not (self._carried or self._stays_put))

    def _by_colour(self, frame: Frame, length: float) -> list[Box]:
        """The window in which the object's colours gather most, by histogram back-projection."""
        step = max(frame.size) / SEARCH_SIDE
        size = max(1, round(frame.size[0] / step)), max(1, round(frame.size[1] / step))
        bins = colour_bins(to_bytes(frame.read(frame.whole, size)))
        belongs, found = (self._colours.odds(ColourHistogram().add(bins))[bins] > 0).astype(np.float32), []
        for zoom in (1, 0.55, 1.8):
            reach = max(2, round(0.6 * zoom * length / step))
            inner, outer = (
                cv2.blur(belongs, (side, side), borderType=cv2.BORDER_CONSTANT) for side in (reach, 3 * reach)
            )
            _, peak, _, at = cv2.minMaxLoc(inner - outer)
            found.append(
                (peak + 0.15 * (zoom == 1), peak, Box.square((np.array(at) + 0.5) * step, MARGIN * zoom * length))
            )
        _, peak, box = max(found, key=lambda one: one[0])
        return [box] if peak > 0.2 else []

    def likely_windows(self, frame: Frame, view: View, length: float) -> list[Box]:
        """Where to look for the lost object: at held things of its colours, at any size, and where it was.

        `view` is of the whole frame, and `length` is the object's last, in pixels.
        """
        assert self._latest is not None
        held = [mask for mask in held_objects(view)[:2] if self._likeness(view.picture, mask) > LIKE_CANDIDATE]
        windows = [window_round(mask, view.box) for mask in held]
        return [*windows, self._latest.view.box] if self._stays_put else windows or self._by_colour(frame, length)
