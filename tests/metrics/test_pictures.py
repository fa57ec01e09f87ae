import copy

import numpy as np
import torch
from skimage.data import astronaut
from skimage.metrics import peak_signal_noise_ratio
from torchmetrics.functional.image import lpips as reference

from mvhoi.metrics.pictures import Lpips, psnr, ssim


def noisy_pair():
    torch.manual_seed(0)
    first = torch.nn.functional.interpolate(torch.rand(2, 3, 6, 6), 32, mode="bilinear")
    return first, (first + torch.randn_like(first) * torch.tensor([0.02, 0.2])[:, None, None, None]).clamp(0, 1)


def test_psnr_and_ssim_score_each_picture():
    first, second = noisy_pair()
    expected = [peak_signal_noise_ratio(one.numpy(), other.numpy()) for one, other in zip(first, second, strict=True)]
    np.testing.assert_allclose(psnr(first, second), expected, rtol=1e-5)
    assert 1 > ssim(first, second)[0] > 0.9 > 0.6 > ssim(first, second)[1]


def test_lpips_has_its_known_value_on_the_public_weights():
    picture = torch.from_numpy(astronaut()[::4, ::4] / np.float32(255)).movedim(-1, 0)[None]
    np.testing.assert_allclose(Lpips()(picture, picture.flip(-1)), 0.6687, atol=1e-3)


def test_lpips_equals_that_of_torchmetrics_on_the_same_network(monkeypatch):
    (first, second), lpips = noisy_pair(), Lpips()
    monkeypatch.setattr(reference, "_get_tv_model_features", lambda *_, **__: copy.deepcopy(lpips.features))
    expected = reference.learned_perceptual_image_patch_similarity(first, second, "vgg", None, normalize=True)
    torch.testing.assert_close(lpips(first, second), expected.flatten(), atol=1e-4, rtol=1e-3)
