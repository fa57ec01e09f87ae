"""A generated clip, swapped through the real pipeline and shown beside its original."""

import tempfile
from pathlib import Path

import numpy as np

from mvhoi.api.pipeline import swap
from mvhoi.core.parallel import mapped
from mvhoi.core.progress import Progress
from mvhoi.data.scenes import make_scene
from mvhoi.media.clip import Clip
from mvhoi.media.files import check_output, whole_file
from mvhoi.media.writer import container_for, picture_writer

SEED = 707


def run_demo(output: Path, overwrite: bool = False, progress: bool = False) -> None:
    """The swap is given only what a user has: the video and four photos."""
    container = container_for(output)
    check_output(output, (), overwrite)
    with tempfile.TemporaryDirectory() as name:
        before, after, photos = (Path(name, file) for file in ("before.mp4", "after.mkv", "photos"))
        scene = make_scene(
            SEED, 75, (480, 600), "box", "can", -360, view="presenter", cut=False, gloves="", twins=False
        )
        scene.write_photos(photos)
        with Progress(progress).bar("Filming", len(scene)) as advance, picture_writer(before, "mp4") as write:
            for shot in mapped(scene.shot, range(len(scene))):
                write(shot.picture)
                advance(1)
        swap(before, photos, after, progress=progress)
        with whole_file(output, overwrite) as partial, picture_writer(partial, container) as write:
            for pair in zip(Clip.open(before).frames(), Clip.open(after).frames(), strict=True):
                write(np.hstack([frame.picture() for frame in pair]))
