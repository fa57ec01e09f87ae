from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from truth_metrics import rotation_errors

import mvhoi
from mvhoi.core.progress import Progress
from mvhoi.media.clip import Clip
from mvhoi.models.mdop.checkpoints import load_networks
from mvhoi.priors.lookalike import Lookalike
from mvhoi.priors.mdop.prior import MdopPrior
from mvhoi.priors.protocol import Adjustments, SwapJob
from mvhoi.priors.rigid import rigid_poses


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


def test_a_pose_is_found_again_from_the_picture_alone(job):
    lookalike, rotation = Lookalike(job.product), Rotation.from_euler("yxz", (140, 15, -12), degrees=True).as_matrix()
    assert rotation_errors(lookalike.rotation(lookalike.cutout(rotation, 200))[None], rotation[None]) < 6


def test_weights_for_a_prior_that_is_not_used_are_refused(job, tmp_path):
    with pytest.raises(mvhoi.InputError, match="--mdop needs --prior"):
        mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, mdop="other.safetensors")
