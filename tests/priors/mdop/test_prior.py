from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from truth_metrics import rotation_errors

import mvhoi
from mvhoi.core.progress import Progress
from mvhoi.core.types import Anchor
from mvhoi.media.clip import Clip
from mvhoi.models.mdop.checkpoints import load_networks
from mvhoi.priors.lookalike import Lookalike
from mvhoi.priors.mdop.prior import MdopPrior
from mvhoi.priors.protocol import Adjustments, SwapJob
from mvhoi.priors.rigid import rigid_poses
from mvhoi.priors.states import States
from mvhoi.vision.rotations import about_up, yaw


@pytest.fixture(scope="module")
def networks():
    return load_networks(torch.device("cpu"))


def test_a_swap_by_mdop_weighs_the_photos_in_the_order_that_they_come_round(job, tmp_path):
    report = mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, prior="mdop")
    top = [report.photos[photo].removesuffix(".png") for photo in np.argmax(report.photo_weights, 1)]
    assert list(dict.fromkeys(top))[:3] == ["front", "left", "back"]
    np.testing.assert_allclose(np.sum(report.photo_weights, 1), 1, atol=0.01)


@pytest.mark.parametrize(("combined", "limit"), [(False, 25), (True, 15)])
def test_rotations_run_both_ways_from_the_prompt_and_start_afresh_after_a_gap(job, networks, combined, limit):
    track = replace(job.track, at=10, seen=np.arange(24) != 17)
    rigid = rigid_poses(track, job.product, Adjustments())
    found = MdopPrior(networks, combined).poses(
        SwapJob(Clip.open(job.video), track, job.product, Adjustments(), Progress())
    )
    errors = rotation_errors(found.poses.rotation, rigid.poses.rotation)
    assert errors[[10, 17, 18]].max() < 1e-3
    assert 0.1 < errors[[0, 16, 23]].min() < errors.max() < limit
    assert sorted(found.pictures) == [0, 2, 6, 14, 16, 22, 23]
    assert found.photo_weights[17].sum() == 0


@pytest.fixture(scope="module")
def swap_job(job):
    return SwapJob(Clip.open(job.video), job.track, job.product, Adjustments(), Progress())


def test_a_free_rollout_turns_the_right_way_with_no_fitted_rotation_and_no_mesh(swap_job, networks, monkeypatch):
    monkeypatch.setattr(States, "drawn", None)
    track = swap_job.track
    still = replace(track, poses=replace(track.poses, rotation=np.tile(np.eye(3), (24, 1, 1))))
    found = MdopPrior(networks, free=True).poses(replace(swap_job, track=still))
    top = [swap_job.product.names[photo].removesuffix(".png") for photo in found.photo_weights.argmax(1)]
    assert list(dict.fromkeys(top))[:2] == ["front", "left"]
    first, last = np.degrees(np.unwrap(yaw(found.poses.rotation))[[0, -1]])
    assert first - last > 45


@pytest.mark.parametrize("free", [True, False])
def test_a_carried_state_changes_a_whole_free_segment_but_only_two_steered_anchors(swap_job, networks, free):
    target = rigid_poses(swap_job.track, swap_job.product, Adjustments())
    prior, rotation, states = MdopPrior(networks, free=free), target.poses.rotation[0], States(swap_job.product)
    # Two pictures of one supposed pose, as a video model might have generated them.
    carried = (Anchor(states.drawn(rotation @ about_up(angle), 126), rotation) for angle in (0, np.pi))
    first, second = (prior.anchors(swap_job, target, range(17), state, 126)[::4] for state in carried)
    apart = [np.abs(a.picture.astype(int) - b.picture).mean() for a, b in zip(first, second, strict=True)]
    assert min(apart[:2]) > 1
    assert min(apart) > 1 if free else max(apart[3:]) == 0


def test_a_pose_is_found_again_from_the_picture_alone(job):
    lookalike, rotation = Lookalike(job.product), Rotation.from_euler("yxz", (140, 15, -12), degrees=True).as_matrix()
    assert rotation_errors(lookalike.rotation(lookalike.cutout(rotation, 200))[None], rotation[None]) < 6


def test_weights_for_a_prior_that_is_not_used_are_refused(job, tmp_path):
    with pytest.raises(mvhoi.InputError, match="--mdop needs --prior"):
        mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, mdop="other.safetensors")
