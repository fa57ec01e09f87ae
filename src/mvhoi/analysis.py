"""From a clip and a prompt to a Track: masks, hands, poses and the background, one run of frames at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import partial
from itertools import islice

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from mvhoi.devices import lone_blas, mapped
from mvhoi.fill import Plate, behind_object, fill_run, hole_for
from mvhoi.fingerprint import fingerprinted
from mvhoi.geometry.loft import FACES, Loft
from mvhoi.geometry.raster import rasterise
from mvhoi.imaging import blur, resize, soft_edged, to_bytes
from mvhoi.look import measure_look
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.motion.reader import MotionReader
from mvhoi.priors.rigid.estimator import PoseEstimator
from mvhoi.progress import Progress
from mvhoi.sam import load_sam
from mvhoi.storage import LayerStore
from mvhoi.tracking.follower import Follower
from mvhoi.tracking.grip import measure_grip
from mvhoi.tracking.hands import HandFinder
from mvhoi.tracking.order import Regions, in_front, share_out
from mvhoi.tracking.overlays import find_overlays
from mvhoi.tracking.prompts import Prompts
from mvhoi.tracking.sighting import HALF, Sighting
from mvhoi.tracking.tracker import Run, Tracker
from mvhoi.types import GRIP_BANDS, WINDOW, Array, Layers, Look, Poses, Track, upright_axes


class _Analysis:
    """Gathers the results of a clip's runs."""

    def __init__(self, clip: Clip, prompts: Prompts, device: str, encoder: MotionReader, progress: Progress) -> None:
        self._clip, self._at, self._progress, count = clip, prompts.at, progress, len(clip)
        self._estimator = PoseEstimator(encoder, clip.size)
        self._hands = HandFinder(load_sam(device))
        self._seen, self._windows, self._layers = np.zeros(count, bool), np.zeros((count, 4)), LayerStore()
        self._poses = Poses(np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 2)), np.ones(count), np.zeros(count))
        self._look = Look(*np.zeros((3, count, 3)), *np.zeros((3, count)))
        self._contacts, self._sides, self._misfit = np.zeros(GRIP_BANDS), np.zeros(count), np.zeros(count)
        self._plates: dict[int, Plate] = {}  # where a later run may carry on from

    def add(self, sightings: Run) -> None:
        timed = self._progress.timed
        start = sightings[0].index
        settled = bool(self._seen[start])
        with timed("poses"):
            poses, loft = self._estimator.solve(sightings, self._poses[start] if settled else None)
        ups = upright_axes(poses.rotation @ loft.turn)[:, 1]
        with timed("hands"):
            regions = self._regions(sightings, poses, loft, ups)
            overlays = find_overlays(sightings, poses, [one.full for one in regions], loft.extent[::2].min())
        # The fill goes from frame to frame, which leaves cores free for these.
        with timed("fill"), ThreadPoolExecutor(1) as pool:
            fronts = pool.submit(in_front, sightings, regions)
            measured = pool.submit(self._measure, sightings, poses, loft, ups, regions)
            self._store_layers(sightings, poses, ups, regions, fronts.result, overlays)
            measured.result()
        self._seen[[sighting.index for sighting in sightings]] = True

    def _measure(self, sightings: Run, poses: Poses, loft: Loft, ups: Array, regions: list[Regions]) -> None:
        settled, look = bool(self._seen[sightings[0].index]), measure_look(sightings, poses, loft)
        contacts, sides = measure_grip(sightings, regions, poses, loft)
        frames = [sighting.index for sighting in sightings]
        for whole, part in ((self._poses, poses), (self._look, look)):
            for field in fields(whole):
                getattr(whole, field.name)[frames[settled:]] = getattr(part, field.name)[settled:]
        self._windows[frames] = [(one.box.x, one.box.y, one.box.width, one.box.height) for one in sightings]
        self._sides[frames] = sides
        self._misfit[frames] = list(map(Regions.misfit, regions, sightings, ups))
        self._contacts += contacts

    def _regions(self, run: Sequence[Sighting], poses: Poses, loft: Loft, ups: Array) -> list[Regions]:
        def outline(place: int) -> Array:
            return rasterise(loft.vertices, FACES, poses[place].in_crop(run[place].box), (WINDOW, WINDOW)).covered

        outlines = list(mapped(outline, range(len(run))))
        small = [resize(full.astype(np.float32), HALF) > 0.5 for full in outlines]
        (hands, heads), colours = self._hands.find(run, small), self._hands.colours()
        fitting = [
            min((np.maximum(one.distance, hand) > -4)[full].mean(), 1 - (one.distance > 4)[~full].sum() / full.sum())
            for one, hand, full in zip(run, hands, small, strict=True)
            if full.any()
        ]
        regular = bool(np.percentile(fitting or [1], 70) > 0.96)
        return list(mapped(partial(share_out, colours=colours, regular=regular), run, hands, heads, outlines, ups))

    def _store_layers(
        self,
        run: Sequence[Sighting],
        poses: Poses,
        ups: Array,
        regions: list[Regions],
        fronts: Callable[[], list[Array]],
        overlays: list[Array],
    ) -> None:
        speeds = np.linalg.norm(np.diff(poses.centre, axis=0, prepend=poses.centre[:1]), axis=1)
        speeds *= [WINDOW / sighting.box.width for sighting in run]
        hands = [one.foreground for one in regions]
        holes = list(mapped(hole_for, [one.mask for one in regions], hands, speeds, ups))
        plates = fill_run(run, holes, regions, overlays, self._plates.get(run[0].index))

        def store(place: int, plate: Plate) -> Plate:
            if self._seen[run[place].index]:
                return plate
            fill, hole = behind_object(run[place].picture, regions[place], plate, holes[place])
            mask, hand = (to_bytes(blur(region, 0.7)) for region in (regions[place].mask, regions[place].hand))
            laid_over = to_bytes(soft_edged(overlays[place]))
            front, hole = np.maximum(fronts()[place], laid_over), cv2.subtract(hole, laid_over)
            self._layers.add(run[place].index, Layers(mask, hand, front, hole, fill))
            return plate

        for sighting, plate in zip(run, mapped(store, range(len(run)), plates), strict=True):
            if sighting.index == self._at:
                self._plates[self._at] = plate
        self._plates = {self._at: self._plates[self._at], run[-1].index: plate}

    def _smoothed(self, values: Array) -> Array:
        """In time, so that no step shows between runs, but not across a gap in which the object is unseen."""
        stretches = np.split(values, np.flatnonzero(np.diff(self._seen)) + 1)
        return np.concatenate([gaussian_filter1d(part, 7, axis=0, mode="nearest") for part in stretches])

    def finish(self) -> Track:
        poses, extent = self._estimator.facing_forwards(self._poses, self._at)
        track = Track(
            size=self._clip.size,
            at=self._at,
            thumbnail=self._clip.frame(self._at).thumbnail(),
            seen=self._seen,
            windows=self._windows,
            poses=poses,
            extent=extent,
            grip=self._contacts / max(self._contacts.sum(), 1),
            grip_side=self._smoothed(self._sides),
            look=Look(*map(self._smoothed, vars(self._look).values())),
            layers=self._layers,
            misfit=self._misfit,
        )
        return fingerprinted(track, self._clip)


def _runs(
    clip: Clip, prompts: Prompts, follower: Follower, first: Sighting, advance: Callable[[float], None]
) -> Iterator[Run]:
    """Both ways from the prompted frame."""

    def counted(frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            advance(1)
            yield frame

    # The longer way goes first, since the first run sets the object's shape.
    lengths = {False: prompts.span[-1] - prompts.at, True: prompts.at - prompts.span[0]}
    for backwards in sorted(filter(lengths.get, lengths), key=lambda way: -lengths[way]) or [False]:
        frames = clip.frames_backwards(prompts.at) if backwards else clip.frames(prompts.at)
        masks = prompts.masks.read(prompts.at, backwards) if prompts.masks else None
        yield from Tracker(follower, prompts.by_frame).follow(
            first, counted(islice(frames, lengths[backwards] + 1)), masks
        )


@lone_blas()
def analyse(
    clip: Clip,
    prompts: Prompts,
    device: str,
    encoder: MotionReader,
    progress: Progress,
    tracked: Callable[[], object] = object,
) -> Track:
    """`tracked` is called after each run of frames, before its poses are fitted."""
    with progress.timed("select"):
        analysis = _Analysis(clip, prompts, device, encoder, progress)
        follower = Follower(load_sam(device))
        first = follower.prompted(clip.frame(prompts.at), prompts.by_frame[prompts.at])
    with progress.bar("Tracking", 2 * len(prompts.span)) as advance:
        runs = _runs(clip, prompts, follower, first, advance)
        while True:
            with progress.timed("tracking"):
                run = next(runs, None)
            if run is None:
                break
            tracked()
            analysis.add(run)
            advance(len(run))
            del run  # Or two runs would be in memory at once.
    return analysis.finish()
