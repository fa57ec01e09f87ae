import copy

import numpy as np
import pytest
import torch
from skimage.data import astronaut
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional.image import lpips as reference

from mvhoi.evaluate.metrics.pictures import Lpips, psnr, ssim
from mvhoi.train.config import read_settings
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.train.mdop.task import anchor_loss


def noisy_pair():
    torch.manual_seed(0)
    first = torch.nn.functional.interpolate(torch.rand(2, 3, 6, 6), 32, mode="bilinear")
    return first, (first + torch.randn_like(first) * torch.tensor([0.02, 0.2])[:, None, None, None]).clamp(0, 1)


def test_psnr_and_ssim_score_each_picture():
    first, second = noisy_pair()
    expected = [peak_signal_noise_ratio(one.numpy(), other.numpy()) for one, other in zip(first, second, strict=True)]
    np.testing.assert_allclose(psnr(first, second), expected, rtol=1e-5)
    assert 1 > ssim(first, second)[0] > 0.9 > 0.6 > ssim(first, second)[1]


def bright_pair():
    """On white, as anchors are, where a variance is a small difference of two numbers near 1."""
    torch.manual_seed(0)
    first = torch.ones(1, 3, 48, 48)
    first[..., 16:32, 16:32] -= 0.2 * torch.rand(3, 16, 16)
    second = first.clone()
    second[..., 12:36, 12:36] -= 0.05 * torch.rand(3, 24, 24)
    return first, second


def test_ssim_has_its_value_under_autocast():
    first, second = bright_pair()
    # scikit-image leaves out a border of 5 pixels, which padding gives back.
    padded = (np.pad(it[0].double(), ((0, 0), (5, 5), (5, 5)), "reflect") for it in (first, second))
    options = {"channel_axis": 0, "data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    with torch.autocast("cpu", torch.bfloat16):
        assert float(ssim(first, second)) == pytest.approx(structural_similarity(*padded, **options), abs=1e-3)


def test_equation_5_and_its_gradient_are_the_same_under_autocast():
    (truth, picture), lpips, found = bright_pair(), Lpips(), []
    for enabled in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            settings = read_settings(MdopSettings, "mdop", "compact", {})
            loss, figures = anchor_loss(picture.requires_grad_(), truth, lpips, settings)
        found.append((loss, figures, torch.autograd.grad(loss, picture)))
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_lpips_has_its_known_value_on_the_public_weights():
    picture = torch.from_numpy(astronaut()[::4, ::4] / np.float32(255)).movedim(-1, 0)[None]
    np.testing.assert_allclose(Lpips()(picture, picture.flip(-1)), 0.6687, atol=1e-3)


def test_lpips_equals_that_of_torchmetrics_on_the_same_network(monkeypatch):
    (first, second), lpips = noisy_pair(), Lpips()
    monkeypatch.setattr(reference, "_get_tv_model_features", lambda *_, **__: copy.deepcopy(lpips.features))
    expected = reference.learned_perceptual_image_patch_similarity(first, second, "vgg", None, normalize=True)
    torch.testing.assert_close(lpips(first, second), expected.flatten(), atol=1e-4, rtol=1e-3)
