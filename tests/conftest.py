from types import SimpleNamespace

import pytest
import torch
from helpers import SMALL
from hypothesis import settings
from layouts import write_layout

import mvhoi
from mvhoi.data.scenes import make_scene
from mvhoi.sam import load_sam

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def sam():
    return load_sam(torch.device("cpu"))


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A generated clip of a box turning half round, analysed, and the can that is to replace it."""
    folder = tmp_path_factory.mktemp("job")
    scene = make_scene(8, frames=24, size=SMALL, source="box", target="can", turn=170)
    video, photos = folder / "video.mp4", folder / "photos"
    scene.write_video(video)
    scene.write_photos(photos)
    track, product = mvhoi.analyse_clip(video, click=scene.click()), mvhoi.build_product(photos)
    return SimpleNamespace(scene=scene, video=video, photos=photos, track=track, product=product)


@pytest.fixture(scope="session")
def layout(tmp_path_factory):
    return write_layout(tmp_path_factory.mktemp("layout"))
