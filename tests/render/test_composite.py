from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import pictures, write_pictures
from truth_metrics import painted_over

import mvhoi
from mvhoi.core.types import Hands
from mvhoi.evaluate.metrics.swap import changed
from mvhoi.media.clip import Clip
from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import rigid_poses
from mvhoi.render.composite import Compositor
from mvhoi.vision.image import blur, to_bytes
from mvhoi.vision.masks import grow


@pytest.fixture(scope="module")
def frames(job, tmp_path_factory):
    """For some frames: the source, our result, and the two true shots."""
    output = tmp_path_factory.mktemp("composite") / "out.mkv"
    heights = [np.ptp(np.nonzero(job.scene.shot(0, swapped).product)[0]) for swapped in (True, False)]
    height = 2 * job.track.extent[1] * job.track.metres * heights[0] / heights[1]
    # The true swap keeps the old object's axis and the hand as it was, so ours is given no hand to fit to.
    track = replace(job.track, hands=Hands.absent(24), grip_side=np.zeros(24))
    mvhoi.swap(job.video, job.product, output, track=track, height=height)
    before, after = pictures(job.video), pictures(output)
    return [(before[i], after[i], job.scene.shot(i), job.scene.shot(i, swapped=True)) for i in range(0, 24, 3)]


def test_the_product_looks_as_in_the_true_swap(frames):
    errors = [
        np.abs(blur(after, 2) - blur(new.picture, 2))[grow(new.product, -4)].mean() for _, after, _, new in frames
    ]
    unswapped = [np.abs(blur(before, 2) - blur(new.picture, 2))[new.product].mean() for before, _, _, new in frames]
    assert np.mean(errors) < 0.45 * np.mean(unswapped)


def test_fingers_stay_in_front(frames):
    lost = sum(
        painted_over(after, before, new.picture, old.fingers & new.fingers).sum() for before, after, old, new in frames
    )
    assert lost < 0.03 * sum((old.fingers & new.fingers).sum() for _, _, old, new in frames)


def test_nothing_is_left_of_the_old_object(frames):
    left = total = 0
    for before, after, old, new in frames:
        distinct = old.product & changed(before, new.picture)
        left, total = left + (distinct & (cv2.absdiff(before, after).max(-1) < 8)).sum(), total + distinct.sum()
    assert left < 0.02 * total


def test_black_and_white_footage_stays_so(job, frames, tmp_path):
    grey = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures(job.video)[:6]]
    video = write_pictures(tmp_path / "grey.mp4", [np.dstack([one] * 3) for one in grey])
    mvhoi.swap(video, job.product, tmp_path / "out.mkv", click=job.scene.click())
    (_, in_colour, _, new), after = frames[0], pictures(tmp_path / "out.mkv")[0]
    assert changed(after, pictures(video)[0])[new.product].mean() > 0.3
    assert np.ptp(after, axis=-1).max() < 6 < np.ptp(in_colour, axis=-1)[new.product].mean()


def render(job, frame=0, **look):
    values = {name: np.ones_like(getattr(job.track.look, name)) * value for name, value in look.items()}
    track = replace(job.track, look=replace(job.track.look, **values))
    renderer = Compositor(track, job.product, rigid_poses(track, job.product, Adjustments()))
    return renderer.render(Clip.open(job.video).frame(frame)).after


def detail(picture):
    return np.square(cv2.Laplacian(picture, -1)).mean()


def test_the_product_takes_on_the_lighting_and_camera_response(job):
    plain = render(job, white=1, blur=0, grain=0)
    assert render(job, white=0.6, blur=0, grain=0).mean() < plain.mean() - 0.03
    assert detail(render(job, white=1, blur=2, grain=0)) < 0.7 * detail(plain)
    assert detail(render(job, white=1, blur=0, grain=0.04)) > 1.3 * detail(plain)
    assert detail(render(job, 10, shutter=1, grain=0)) < 0.9 * detail(render(job, 10, shutter=0, grain=0))


def test_a_dim_warm_soft_grainy_clip_is_measured_as_such(job, tmp_path):
    rng = np.random.default_rng(0)
    shots = [blur(job.scene.shot(index).picture, 1.5) * (0.65, 0.6, 0.54) / 255 for index in range(3)]
    video = write_pictures(
        tmp_path / "dim.mkv", [to_bytes(shot + rng.normal(0, 0.015, (*shot.shape[:2], 1))) for shot in shots]
    )
    look, usual = mvhoi.analyse_clip(video, click=job.scene.click()).look, job.track.look
    assert look.white[0].mean() < 0.8 * usual.white[0].mean()
    assert look.white[0, 0] / look.white[0, 2] > usual.white[0, 0] / usual.white[0, 2]
    assert look.blur[0] > usual.blur[0] + 0.3
    assert look.grain[0] == pytest.approx(0.015, rel=0.5)
