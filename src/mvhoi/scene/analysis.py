"""From a clip and a prompt to a Track. The stages work on one run of frames at a time, which bounds memory."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from mvhoi.core.parallel import lone_blas, mapped, pipelined, together
from mvhoi.core.progress import Progress
from mvhoi.core.types import Poses, Track
from mvhoi.media.clip import Clip
from mvhoi.models.landmarks import LandmarkReader, load_landmarks
from mvhoi.models.motion.reader import MotionReader
from mvhoi.models.perception.view import load_perception
from mvhoi.scene.assembly import RunResult, TrackAssembler
from mvhoi.scene.depth import Depths
from mvhoi.scene.grip import measure_grip
from mvhoi.scene.hands.appearance import Skin
from mvhoi.scene.hands.drawing import DrawnHand
from mvhoi.scene.hands.fit import fit_hands
from mvhoi.scene.hands.joints import hands_in
from mvhoi.scene.hands.masks import ColourModel, hand_distances
from mvhoi.scene.layers import layers_of, segment_regions
from mvhoi.scene.lighting import measure_lighting
from mvhoi.scene.occlusion import hand_depths
from mvhoi.scene.overlays import find_overlays
from mvhoi.scene.plate.fill import fill_holes
from mvhoi.scene.plate.propagation import Plate
from mvhoi.scene.pose.estimator import PoseEstimator
from mvhoi.scene.regions import Regions
from mvhoi.scene.support import at_rest, supports
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.scene.tracking.prompts import Prompts
from mvhoi.scene.tracking.segmenter import Segmenter
from mvhoi.scene.tracking.tracker import Run, Tracker


def _tracked_runs(
    clip: Clip, prompts: Prompts, segmenter: Segmenter, first: TrackedFrame, log: Progress
) -> Iterator[Run]:
    """Both ways from the prompted frame. The longer way goes first, since the first run sets the object's shape."""
    lengths = {False: prompts.span[-1] - prompts.at, True: prompts.at - prompts.span[0]}
    for backwards in sorted(filter(lengths.get, lengths), key=lambda way: -lengths[way]) or [False]:
        frames = clip.frames_backwards(prompts.at) if backwards else clip.frames(prompts.at)
        masks = prompts.masks.read(prompts.at, backwards) if prompts.masks else None
        tracker = Tracker(segmenter, prompts.by_frame)
        yield from tracker.follow(first, log.counted(islice(frames, lengths[backwards] + 1)), masks)


def _analyse_run(
    run: Run,
    estimator: PoseEstimator,
    landmarks: LandmarkReader,
    colours: ColourModel,
    pose: Poses | None,
    plate: Plate | None,
    log: Progress,
) -> tuple[RunResult, dict[int, Plate]]:
    """`pose` and `plate` are the first frame's, if an earlier run has settled them. Also gives its own ends' plates."""
    with log.timed("hands"):
        hands = hand_distances(run)
    with log.timed("poses"):
        boxes = {place: one.percept.bounding_box(one.mask) for place, one in enumerate(run) if one.percept}
        resting = at_rest(run, hands, boxes)
        keys = [run[place] for place in boxes]
        fit, joints = together(
            partial(estimator.solve, run, hands, boxes, resting, pose), lambda: list(hands_in(landmarks, keys))
        )
    with log.timed("hands"):
        depths = {place: Depths.of(run[place], fit.poses[place], fit.cylinder) for place in boxes}
        fitted = fit_hands(run, fit, depths, joints)
        drawn = [DrawnHand.all_in(one, fit.poses[place], fitted, place) for place, one in enumerate(run)]
        regions = segment_regions(run, fit, hands, drawn, colours.learn(run, hands))
        overlays = find_overlays(run, fit.poses, [one.printable for one in regions], fit.cylinder.extent[::2].min())
        skin = Skin(run, drawn, [one.hand for one in regions])
    with log.timed("fill"):
        # Clean plates go from frame to frame, which leaves cores free for the rest.
        (fills, ends), nearness, lighting, (contacts, sides), misfit = together(
            partial(fill_holes, run, fit, regions, overlays, skin, plate),
            partial(hand_depths, run, regions, depths, drawn),
            partial(measure_lighting, run, regions, fit.poses),
            partial(measure_grip, run, regions, fit.poses, fit.cylinder),
            lambda: list(map(Regions.misfit, regions, run, fit.bodies)),
        )
        layers = list(mapped(layers_of, regions, nearness, fills, overlays))
    frames, windows = [tracked.index for tracked in run], [tracked.box for tracked in run]
    support = supports(resting, fit.poses.rotation, boxes)
    metres = [box.metres * fit.poses[place].in_crop(windows[place]).scale[0] for place, box in boxes.items()]
    parts = contacts, sides, misfit, layers, fitted, support, [fill.invented for fill in fills], metres
    return RunResult(frames, windows, fit.poses, lighting, *parts), ends


@lone_blas()
def analyse(clip: Clip, prompts: Prompts, device: str, encoder: MotionReader, log: Progress) -> Track:
    with log.timed("select"):
        segmenter = Segmenter(perception := load_perception(device))
        prompts = prompts.resolved(perception, clip)
        frame = clip.frame(prompts.at)
        first = segmenter.prompted(frame, prompts.by_frame[prompts.at].select(perception, frame))
    estimator, colours, assembler = PoseEstimator(encoder, device, clip.size), ColourModel(), TrackAssembler(len(clip))
    plates: dict[int, Plate] = {}  # By frame, where another run may carry on.

    def analysed(run: Run) -> None:
        nonlocal plates
        start = run[0].index
        result, ends = _analyse_run(
            run, estimator, load_landmarks(device), colours, assembler.pose_at(start), plates.get(start), log
        )
        with log.timed("fill"):
            assembler.add(result)
        plates = {frame: plate for frame, plate in (plates | ends).items() if frame in (prompts.at, run[-1].index)}
        advance(len(run))

    with log.bar("Tracking", 2 * len(prompts.span)) as advance:
        pipelined(log.timed_items("tracking", _tracked_runs(clip, prompts, segmenter, first, log)), analysed)
    return assembler.track(clip, prompts.at, *estimator.facing_forwards(assembler.poses, prompts.at))
