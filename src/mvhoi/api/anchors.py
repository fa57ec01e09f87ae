"""`mvhoi anchors`: stage 1 alone, on the authors' layout."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mvhoi.core.devices import pick_device
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Box, Cutout, Poses
from mvhoi.data.layout import TransferCase, read_transfer_cases
from mvhoi.media.files import check_output, user_path, whole_file
from mvhoi.media.photos import read_photo
from mvhoi.media.writer import picture_writer
from mvhoi.models.mdop.checkpoints import Networks, load_networks
from mvhoi.models.motion.reader import MotionReader
from mvhoi.models.motion.runtime import load_reader
from mvhoi.models.weights import Source
from mvhoi.priors.lookalike import Lookalike
from mvhoi.priors.mdop.drive import drive_for
from mvhoi.priors.mdop.transfer import Transfer
from mvhoi.product.build import make_product
from mvhoi.product.cameras.sides import guess_angles
from mvhoi.product.matte.plain import plain_cutout
from mvhoi.scene.analysis import analyse
from mvhoi.scene.tracking.prompts import Prompts
from mvhoi.vision.crops import layer_on_white, tight_on_white
from mvhoi.vision.image import to_float
from mvhoi.vision.masks import bounds
from mvhoi.vision.shader import Shader

PRIORS = "mdop", "free", "rigid"
COMPARED_SIDE = 24  # Pixels: few enough that another matte or compression of one picture changes little.
SAME_PICTURE = 0.2  # The most that two such crops differ, as a share of how far they are from white.


def photos_of(case: TransferCase) -> tuple[list[Cutout], Array]:
    """A case's photos, and their azimuths and elevations."""
    cutouts = [plain_cutout(read_photo(path), path) for path in case.photos]
    return cutouts, guess_angles([path.name for path in case.photos])[0]


def first_picture(case: TransferCase) -> Cutout:
    """The first frame if one is given, else that of the object's own clip, else the front photo."""
    if case.first_frame:
        return plain_cutout(read_photo(case.first_frame), case.first_frame)
    if case.truth:
        return next(case.truth.cutouts())
    photos, angles = photos_of(case)
    return photos[np.cos(angles).prod(1).argmax()]


def starts_elsewhere(case: TransferCase) -> bool:
    """Whether a case has a first frame and a true clip, and they show the object differently."""
    if not (case.first_frame and case.truth):
        return False
    pictures = first_picture(case), next(case.truth.cutouts())
    given, true = (to_float(tight_on_white(picture, COMPARED_SIDE)[..., :3]) for picture in pictures)
    return bool(np.abs(given - true).sum() > SAME_PICTURE * np.maximum(1 - given, 1 - true).sum())


def by_mdop(case: TransferCase, networks: Networks, free: bool) -> Iterator[Array]:
    """uint8 RGBA on white, for each frame of the driving clip."""
    transfer = Transfer(networks, *photos_of(case), first_picture(case))
    drive = drive_for(networks, case.motion.cutouts())
    return map(transfer.framed, transfer.frames(drive.freed() if free else drive, len(case.motion.open()[0])))


def by_rigid(case: TransferCase, device: str, encoder: MotionReader) -> Iterator[Array]:
    """Like `by_mdop`, from the product's mesh and the driving object's fitted rotations."""
    clip, first, silent = case.motion.open()[0], first_picture(case), Progress()
    track = analyse(clip, Prompts.check(clip, None, None, case.motion.mask, None), device, encoder, silent)
    product = make_product(case.photos, device, silent)
    lookalike, shader, side = Lookalike(product), Shader(product), 256
    start = lookalike.rotation(first)
    drawn, (centre, size) = lookalike.pose(start, side), bounds(first.mask)
    drawn_at, drawn_size = bounds(lookalike.cutout(start, side).mask)
    zoom, rotation = np.hypot(*size) / np.hypot(*drawn_size), start
    for seen, relative in zip(track.seen, track.poses.rotation @ track.poses.rotation[track.at].T, strict=True):
        rotation = relative @ start if seen else rotation
        pose = Poses(rotation[None], centre + (drawn.centre - drawn_at) * zoom, drawn.scale * zoom, drawn.perspective)
        layer = shader.draw(pose, Box(0, 0, *first.mask.shape[::-1]))
        yield layer_on_white(layer)


def write_anchors(
    table: Source,
    output: Source,
    *,
    prior: str = "mdop",
    mdop: Source | None = None,
    motion_encoder: Source | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> list[Path]:
    """Write a video to the folder `output` for each case of a table in the authors' layout, and return their paths."""
    if prior not in PRIORS:
        raise InputError(f"there is no prior {prior!r} for anchors; choose from: {', '.join(PRIORS)}")
    if mdop is not None and prior == "rigid":
        raise InputError("--mdop needs --prior mdop or free")
    log, folder = Progress(progress), user_path(output)
    cases, processor = read_transfer_cases(user_path(table)), pick_device(device, log.note)
    paths, inputs = [folder / f"{case.name}.mp4" for case in cases], [path for one in cases for path in one.files]
    for path in paths:
        check_output(path, inputs, overwrite)
    networks = None if prior == "rigid" else load_networks(processor, mdop, motion_encoder)
    encoder = networks.pose_reader if networks else load_reader(processor, motion_encoder)
    clips = [case.motion.open()[0] for case in cases]
    with log.bar("Anchors", sum(map(len, clips))) as advance:
        for case, clip, path in zip(cases, clips, paths, strict=True):
            if starts_elsewhere(case):
                log.note(
                    f"{case.name}: first_frame_path is not the first frame of video_path, "
                    "so the anchors start in another pose than that clip and will not match it"
                )
            frames = by_mdop(case, networks, prior == "free") if networks else by_rigid(case, processor, encoder)
            with whole_file(path, overwrite) as partial, picture_writer(partial, "mp4", clip.rate) as write:
                for frame in frames:
                    write(np.ascontiguousarray(frame[..., :3]))
                    advance(1)
    return paths
