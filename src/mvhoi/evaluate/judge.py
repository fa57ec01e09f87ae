"""Scoring results against a case."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch

from mvhoi.core.errors import MvhoiError
from mvhoi.core.progress import Progress
from mvhoi.core.types import ANCHOR_STRIDE, Array, Box, Track
from mvhoi.evaluate.cases import Case, in_step, paired_frames
from mvhoi.evaluate.comparison import Samples
from mvhoi.evaluate.metrics import networks
from mvhoi.evaluate.metrics.movement import agreement
from mvhoi.evaluate.metrics.networks import CLIP_FRAMES, SIDE, Features, cosines
from mvhoi.evaluate.metrics.pictures import Lpips, psnr, ssim
from mvhoi.evaluate.metrics.swap import lost
from mvhoi.evaluate.metrics.text import Reader, legibility, reader
from mvhoi.evaluate.photos import READING_SIDE, REGION_SIDE, ProductPhotos
from mvhoi.evaluate.region import SOFT_EDGE, Region
from mvhoi.evaluate.tables import Scores
from mvhoi.evaluate.tracking import Observations, ResultTracker
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.models.mdop.framing import channels_first
from mvhoi.models.perception.view import load_perception
from mvhoi.vision.crops import tight_box
from mvhoi.vision.image import blur, resize, to_bytes
from mvhoi.vision.masks import bounds, grow

FAR = 2.5  # Times the old object's box: beyond that, nothing should change.
UNCHANGED = 8  # Of 255: a smoothed difference below this is the codec's noise.
LONGEST_SIDE, HOI_SIDE = 512, 256  # At which LPIPS sees a frame, and the HOI region is compared.
SAMPLES = 16  # About as many frames are looked at for likeness and legibility.
NETWORKS = {"fid": networks.inception, "fvd": networks.i3d, "o_clip": networks.clip}


class Tools:
    """The networks, loaded when first needed. Those that cannot be had are reported once."""

    def __init__(self, device: str, log: Progress) -> None:
        self.device, self._log = device, log
        self._standard: dict[str, Features | None] = {}
        self.unavailable: dict[str, str] = {}

    @cached_property
    def lpips(self) -> Lpips:
        return Lpips().to(self.device)

    @cached_property
    def dino(self) -> Features:
        return networks.dino(self.device)

    @cached_property
    def read(self) -> Reader:
        return reader()

    def standard(self, measure: str) -> Features | None:
        if measure not in self._standard:
            try:
                self._standard[measure] = NETWORKS[measure](self.device)
            except MvhoiError as error:
                self._standard[measure], self.unavailable[measure] = None, str(error)
                self._log.note(f"{measure} is unavailable: {error}")
        return self._standard[measure]

    @torch.inference_mode()
    def fidelity(self, result: Array, truth: Array) -> dict[str, float]:
        pair = [channels_first(picture[None]).to(self.device) for picture in (result, truth)]
        shrink = min(LONGEST_SIDE / max(truth.shape[:2]), 1)
        size = max(round(truth.shape[1] * shrink), 16), max(round(truth.shape[0] * shrink), 16)
        small = [channels_first(resize(picture, size)[None]).to(self.device) for picture in (result, truth)]
        return {"psnr": float(psnr(*pair)), "ssim": float(ssim(*pair)), "lpips": float(self.lpips(*small))}

    def samples(self, frames: Iterator[Frame]) -> Samples:
        """A video's features for FID and FVD: of every frame, and of each 16 in a row."""
        found, recent = Samples(fid=[], fvd=[]), []
        inception, i3d = map(self.standard, found)
        for frame in frames if inception or i3d else ():
            picture = frame.picture()
            recent.append(resize(picture, SIDE))
            found["fid"] += [*inception(picture[None])] if inception else []
            if len(recent) == CLIP_FRAMES:
                found["fvd"] += [*i3d(np.stack(recent)[None])] if i3d else []
                recent = []
        return found


def _preservation(source: Frame, result: Frame, region: Region) -> dict[str, Array]:
    """Each measure's numerator and count of pixels: lost fingers, unchanged old object, and error far from both."""
    before, after = source.window(region.box), result.window(region.box)
    unchanged = blur(np.abs(blur(before, 1) - blur(after, 1)).max(-1), 2) < UNCHANGED
    old, (centre, size) = grow(region.old, -SOFT_EDGE), bounds(region.old)
    low, high = region.box.from_crop(centre + np.outer((-0.5, 0.5), FAR * size)).round().clip(0).astype(int)
    errors = np.square(source.picture().astype(np.float32) - result.picture()).mean(-1)
    inner = errors[low[1] : high[1], low[0] : high[0]]
    errors_outside = np.array([errors.sum(dtype=float) - inner.sum(dtype=float), errors.size - inner.size])
    return {
        "fingers_lost": np.array([lost(before, after)[region.fingers].sum(), region.fingers.sum()]),
        "old_left": np.array([unchanged[old].sum(), old.sum()]),
        "outside": errors_outside,
    }


class Judge:
    """Of one case. Without a track of its source, only whole frames are compared."""

    def __init__(self, case: Case, track: Track | None, tools: Tools) -> None:
        self._case, self._track, self._tools = case, track, tools
        self.source = Clip.open(case.source)
        self.truth = self.source if case.truth == case.source else Clip.open(case.truth) if case.truth else None
        if track:
            self._photos = ProductPhotos(case.photos, tools.dino, tools.read, tools.device) if case.photos else None
            self._tracker = ResultTracker(load_perception(tools.device), track, self._photos)
            self._of_source = self._tracker.observe(self.source.frames(), is_source=True)

    def scored_frames(self, clip: Clip) -> Iterator[Frame]:
        return (frame for frame in in_step(clip, self.source) if frame.index not in self._case.left_out)

    def _region(self, index: int) -> Region | None:
        region = Region(self._track, index) if self._track and self._track.seen[index] else None
        return region if region and region.old.any() else None

    def _against_truth(self, result: Clip, truth: Clip, every: int) -> Scores:
        rows = defaultdict(list)
        for place, pair in enumerate(zip(self.scored_frames(result), self.scored_frames(truth), strict=False)):
            if place % every:
                continue
            found = self._tools.fidelity(*(frame.picture() for frame in pair))
            if region := self._region(pair[0].index):
                inner = tight_box(region.old | region.fingers)
                box = Box.square(region.box.from_crop(inner.centre), inner.width * region.box.width / len(region.old))
                near = self._tools.fidelity(*(to_bytes(frame.read(box, HOI_SIDE)) for frame in pair))
                found |= {f"hoi_{name}": value for name, value in near.items()}
            for name, value in found.items():
                rows[name].append(value)
        return {name: float(np.mean(values)) for name, values in rows.items()}

    def _against_source(self, result: Clip) -> Scores:
        totals: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        for before, after in zip(self.source.frames(), in_step(result, self.source), strict=False):
            if before.index % ANCHOR_STRIDE == 0 and (region := self._region(before.index)):
                for name, counts in _preservation(before, after, region).items():
                    totals[name] += counts
        scores: Scores = {name: float(part / whole) for name, (part, whole) in totals.items() if whole}
        if (error := scores.pop("outside", None)) is not None:
            scores["outside_psnr"] = float(-10 * np.log10(max(error / 255**2, 1e-10)))
        if self._case.truth == self._case.source:  # In self-reenactment the old object should stay.
            scores.pop("old_left", None)
        return scores

    def _product(self, result: Clip) -> Scores:
        """Likeness and legibility, in the windows round the source's object."""
        assert self._track
        if (photos := self._photos) is None:
            return {}
        seen, windows, lines = np.flatnonzero(self._track.seen), [], set[str]()
        wanted = set(seen[:: max(len(seen) // SAMPLES, 1)].tolist())
        for frame in self.scored_frames(result):
            if frame.index in wanted:
                picture = to_bytes(frame.read(self._track.window(frame.index), READING_SIDE))
                windows.append(resize(picture, REGION_SIDE))
                lines |= set(self._tools.read(picture) if photos.label else ())
        if not windows:
            return {}
        likeness, fifth = photos.likeness(np.array(windows)), max(len(windows) // 5, 1)
        drift = likeness[-fifth:].mean() - likeness[:fifth].mean()
        scores: Scores = {"likeness": float(likeness.mean()), "likeness_drift": float(drift)}
        return scores | ({"legibility": legibility(photos.label, lines)} if photos.label else {})

    def _o_clip(self, observed: Observations) -> Scores:
        """A frame in which no object is found scores 0."""
        crops = [crop for frame, crop in observed.crops.items() if frame not in self._case.left_out]
        if self._photos is None or not crops:
            return {}
        if (clip := self._tools.standard("o_clip")) is None:
            return {"o_clip": None}
        found = np.array([crop for crop in crops if crop is not None])
        total = cosines(clip(found), clip(self._photos.crops)).mean(1).sum() if len(found) else 0
        return {"o_clip": float(total / len(crops))}

    def _movement(self, observed: Observations) -> Scores:
        """Where the object is not found, it counts as standing still."""
        if not (frames := [frame for frame in self._of_source.steps if frame in observed.crops]):
            return {}
        source, own = (
            np.array([it.steps.get(frame, np.zeros(5)) for frame in frames]) for it in (self._of_source, observed)
        )
        return {
            "motion": (agreement(source[:, :2], own[:, :2]) + agreement(source[:, 2:], own[:, 2:])) / 2,
            "flicker": float(np.mean(list(observed.flicker.values()))) if observed.flicker else None,
        }

    def score(self, result: Clip, every: int = 1) -> Scores:
        """`every` thins out the frames that are compared with the truth."""
        scores: Scores = {"frames": len(paired_frames(result, self.source))}
        if self.truth:
            scores |= self._against_truth(result, self.truth, every)
        if self._track:
            observed = self._tracker.observe(in_step(result, self.source))
            scores |= self._product(result) | self._o_clip(observed)
            scores |= self._movement(observed) | self._against_source(result)
        return scores
