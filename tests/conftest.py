import json
from types import SimpleNamespace

import pytest
from helpers import SMALL
from hypothesis import settings
from layouts import write_layout
from sketches import make_sketch

import mvhoi
from mvhoi.models.sam import load_sam

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def sam():
    return load_sam("cpu")


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A generated clip of a box turning half round, analysed, and the can that is to replace it."""
    folder = tmp_path_factory.mktemp("job")
    scene = make_sketch(8, frames=24, size=SMALL, source="box", target="can", turn=170)
    video, photos = folder / "video.mp4", folder / "photos"
    scene.write_video(video)
    scene.write_photos(photos)
    track, product = mvhoi.analyse_clip(video, click=scene.click()), mvhoi.build_product(photos)
    return SimpleNamespace(scene=scene, video=video, photos=photos, track=track, product=product)


@pytest.fixture(scope="session")
def brief(tmp_path_factory):
    """The least job that runs every step: six frames and two photos, as a user has them."""
    folder, scene = (
        tmp_path_factory.mktemp("brief"),
        make_sketch(8, frames=6, size=SMALL, source="box", target="can", turn=5),
    )
    video, photos = folder / "video.mp4", folder / "photos"
    scene.write_video(video)
    scene.write_photos(photos)
    for side in ("left", "right"):
        (photos / f"{side}.png").unlink()
    return SimpleNamespace(video=video, photos=photos, click=scene.click(), size=SMALL, old=scene.shot(0).product)


@pytest.fixture(scope="session")
def layout(tmp_path_factory):
    return write_layout(tmp_path_factory.mktemp("layout"))


@pytest.fixture(scope="session")
def tiny_wan(tmp_path_factory):
    """A random Wan-VACE with the public ones' strides and channels, for 32-pixel windows and 9-frame segments."""
    from blank_wan import write_blank_model
    from wan_check import SHAPES

    folder = tmp_path_factory.mktemp("wan")
    write_blank_model(folder, *SHAPES["tiny"])
    config = json.loads((folder / "vae/config.json").read_text())
    config |= {"latents_mean": [0.1 * i - 0.5 for i in range(16)], "latents_std": [0.5 + 0.1 * i for i in range(16)]}
    (folder / "vae/config.json").write_text(json.dumps(config))
    return folder
