"""`mvhoi prepare`. Each source gets a folder of its own, which appears only when it is whole."""

import csv
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.random import Generator
from PIL import Image

from mvhoi.core.devices import pick_device
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array
from mvhoi.media.files import whole_file
from mvhoi.media.writer import picture_writer
from mvhoi.product.cameras.sides import side_name
from mvhoi.render.wan.conditions import Codec, hoi_masks, reference_pictures, signed
from mvhoi.render.wan.folder import Folder
from mvhoi.render.wan.options import DEFAULT_MODEL, ModelDefaults, WanOptions
from mvhoi.render.wan.skeleton import has_skeleton
from mvhoi.train.logbook import Logbook
from mvhoi.train.prepare.sources import Opened, Scene, Source, Take, read_videos
from mvhoi.train.samples import RECORD, SAMPLES, Prepared, Sample
from mvhoi.vision.crops import tight_box, tight_on_white
from mvhoi.vision.masks import bounds

STATE, UNFINISHED, LOCK = "source.txt", ".unfinished", ".lock"
MDOP_SIZE, MDOP_FRAMES = 384, 17  # Of a take, where no video model sets them.
CONTINUED_SHARE = 0.5  # Of samples, whose first frames are unmasked, as in every segment but the first.


def _with_another_object(rng: Generator, objects: Array) -> Array:
    """Add a random box to each mask. In use the mask also covers the old object, so it must not reveal the shape."""
    stretch, shift, both = rng.uniform(0.6, 1.4, 2), rng.normal(0, 0.08, 2), objects.astype(np.uint8)
    for mask in both:
        centre, size = bounds(mask)
        cv2.rectangle(mask, *(centre + size * shift + np.outer((-0.5, 0.5), size * stretch)).round().astype(int), 1, -1)
    return both > 0


def make_sample(rng: Generator, take: Take, references: torch.Tensor, codec: Codec, prepared: Prepared) -> Sample:
    hoi = hoi_masks(_with_another_object(rng, take.objects))
    hands, redrawn = take.hands & ~take.objects, has_skeleton(take.joints) & prepared.skeleton
    masks = hoi & (~hands | redrawn[:, None, None])
    masks[: ModelDefaults(frames=prepared.frames).overlap * (rng.random() < CONTINUED_SHARE)] = False
    pictures = torch.from_numpy(take.pictures)[None]
    latents = codec.encode(signed(pictures)), codec.outside(pictures, torch.from_numpy(masks)[None]), references
    sample = Sample(take.pictures, take.objects, hoi, masks, *(each[0].half().cpu().numpy() for each in latents))
    return replace(sample, hands=hands, joints=take.joints) if prepared.skeleton else sample


def _write(opened: Opened, folder: Path, prepared: Prepared, codec: Codec | None, rng: Generator) -> int:
    """Write a source's takes, and return how many it had."""
    (folder / "views").mkdir(parents=True)
    for number, (photo, azimuth) in enumerate(zip(opened.photos, opened.azimuths, strict=True)):
        cut_out = tight_on_white(photo, int(np.clip(tight_box(photo.mask).width, 32, 512)))
        Image.fromarray(cut_out).save(folder / f"views/{number}-{side_name(azimuth, 8)}.png")
    references, count = codec.references(reference_pictures(opened.photos, (prepared.size,) * 2)) if codec else None, 0
    for count, take in enumerate((take for take in opened.takes if take.objects[0].any()), 1):
        for name, frames in (("clip", take.pictures), ("mask", take.objects * np.uint8(255))):
            with picture_writer(folder / f"{count}.{name}.mkv", "matroska") as write:
                for frame in frames:
                    write(frame)
        if codec is not None and references is not None:
            make_sample(rng, take, references, codec, prepared).save(folder / f"{count}.safetensors")
    return count


def _write_table(output: Path) -> int:
    """The takes in the authors' layout, where each object drives itself. Returns how many there are."""
    rows = []
    for clip in sorted((output / SAMPLES).glob("*/*.clip.mkv")):
        own, number = f"{SAMPLES}/{clip.parent.name}", clip.name.split(".")[0]
        rows.append(
            [
                f"{clip.parent.name}-{number}",
                f"{own}/views",
                *[f"{own}/{number}.{it}.mkv" for it in ("clip", "mask")] * 2,
            ]
        )
    header = ["video_id", "obj_name", "video_path", "obj_mask_path", "motion_path", "motion_mask_path"]
    with whole_file(output / "test.csv", overwrite=True) as partial, partial.open("w", -1, "utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return len(rows)


@contextmanager
def _claimed(output: Path, prepared: Prepared) -> Iterator[None]:
    """Hold the folder, since two runs at once would mix their samples."""
    if (output / RECORD).exists():
        if Prepared.load(output) != prepared:
            raise InputError(f"{output} was prepared with another --model, --size or --skeleton; choose another folder")
    elif output.exists() and (not output.is_dir() or any(output.glob("[!.]*"))):
        raise InputError(f"{output} is neither empty nor prepared samples; choose another folder")
    prepared.save(output)
    try:
        lock = FileLock(output / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"another `mvhoi prepare` is writing {output}") from error
    with lock:
        yield


def _is_current(folder: Path, source: Source) -> bool:
    """Whether a folder holds this source's samples. One that is recorded by size and time is brought up to date."""
    state = source.state  # Before the samples are made, so that a file that changes meanwhile is done again.
    recorded = (folder / STATE).read_text("utf-8", "replace") if (folder / STATE).is_file() else None
    if recorded == source.old_state != state:
        with whole_file(folder / STATE, overwrite=True) as partial:
            partial.write_text(state, encoding="utf-8")
        return True
    return recorded == state


def prepare(
    videos: Path | None,
    output: Path,
    generated: int = 0,
    model: str | Path | None = None,
    size: int | None = None,
    mdop_only: bool = False,
    device: str | None = None,
    progress: bool = False,
    skeleton: bool = False,
) -> None:
    sources: list[Source] = [*(read_videos(videos) if videos else ()), *map(Scene, range(generated))]
    if not sources:
        raise InputError("give a folder of videos, or --generated N")
    if skeleton and mdop_only:
        raise InputError("--skeleton is for the video model, which --mdop-only leaves out")
    log = Progress(progress)
    processor, codec, size = pick_device(device, log.note), None, WanOptions(size=size).size
    prepared = Prepared(size or MDOP_SIZE, MDOP_FRAMES, None)
    if not mdop_only:
        folder = Folder.find(model or DEFAULT_MODEL, ("vae",))
        codec, defaults = folder.codec(torch.device(processor)), folder.defaults
        unit, size = codec.space * folder.config["patch_size"][1], size or defaults.size or folder.usual_size
        prepared = Prepared(max(round(size / unit), 1) * unit, defaults.frames, folder.vae_fingerprint(), skeleton)

    failed, logbook = [], Logbook(progress, "Preparing", 0, len(sources))
    with _claimed(output, prepared), log.bar("Preparing", len(sources)) as advance:
        for done, source in enumerate(sources, 1):
            own, unfinished = output / SAMPLES / source.name, output / UNFINISHED
            if not _is_current(own, source):
                shutil.rmtree(unfinished, ignore_errors=True)
                try:
                    opened = source.open(prepared.size, prepared.frames, processor, Progress())
                    if not _write(
                        opened, unfinished, prepared, codec, np.random.default_rng(zlib.crc32(own.name.encode()))
                    ):
                        raise InputError(f"its object is never seen for {prepared.frames} frames on end")
                except InputError as error:
                    failed.append(f"{source.name}: {error}")
                    log.note(failed[-1])
                else:
                    (unfinished / STATE).write_text(source.state, encoding="utf-8")
                    shutil.rmtree(own, ignore_errors=True)
                    own.parent.mkdir(exist_ok=True)
                    unfinished.rename(own)
            logbook.reached(done)
            advance(1)
        shutil.rmtree(output / UNFINISHED, ignore_errors=True)
    log.note(f"{output} holds {_write_table(output)} samples")
    if failed:
        raise InputError(f"{len(failed)} of {len(sources)} videos gave no samples; the first is {failed[0]}")
