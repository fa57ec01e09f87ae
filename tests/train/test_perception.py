import numpy as np
import pytest
import torch
from runs import curve

import mvhoi
from mvhoi.data.studio.stills import make_still
from mvhoi.models.perception.network import SINCE_2, PerceptionHead, load_head
from mvhoi.models.weights.tensors import save_halved
from mvhoi.train.perception.augmentation import augmented
from mvhoi.train.perception.command import train_perception
from mvhoi.train.perception.examples import example

QUICK = {"steps": 8, "batch": 2, "fresh": 1, "examples": 1, "warmup": 0}


@pytest.mark.parametrize(("config", "steps"), [("full", 2), ("cpu", 6)])
def test_it_learns_and_writes_weights_that_load(tmp_path, config, steps):
    train_perception(config, tmp_path, QUICK | {"steps": steps, "start": "random"})
    losses, head = curve(tmp_path, "loss"), load_head(tmp_path)
    assert config == "full" or np.mean(losses[-2:]) < losses[0]
    assert head.enter[1][1].running_var.ne(1).any()
    assert all(up.any() == (config == "full") for up in head.adapters.up)


def test_augmentation_keeps_the_labels_on_the_picture():
    still = next(one for one in (make_still(seed, cropped=True) for seed in range(9)) if one.joints_visible.sum() > 12)
    torch.manual_seed(0)
    batch = augmented({name: torch.from_numpy(np.stack([value] * 16)) for name, value in example(still).items()})
    on_hand = []
    for joints, hands, inside in zip(batch["joints"], batch["hands"], batch["inside"], strict=True):
        first, second = (hands[side].sum() for side in range(2))
        order = [0, 1] if (first > second) == ((still.instances == 1).sum() > (still.instances == 2).sum()) else [1, 0]
        for side, visible in enumerate(still.joints_visible[order]):
            x, y = (joints[side, visible, :2] * 96).long().clamp(0, 95).T
            on_hand += hands[side, y, x][inside[2 * y, 2 * x] > 0].tolist()
    assert np.mean(on_hand) > 0.75
    # No turn or mirror changes the angle between two directions.
    cosines = (batch["up"] * batch["vertical"]).sum(1)
    np.testing.assert_allclose(cosines, float(still.pose[:3, 1] @ still.up), atol=1e-4)


def test_weights_of_format_1_open_with_the_later_layers_silent(tmp_path):
    head = PerceptionHead().eval()
    earlier = {name: value for name, value in head.state_dict().items() if not name.startswith(SINCE_2)}
    save_halved(earlier, tmp_path / "perception.safetensors", {"mvhoi": '{"kind": "perception", "version": 1}'})
    inputs = [torch.rand(1, channels, side, side) for channels, side in ((3, 192), (32, 96), (64, 48), (256, 24))]
    first, second = (load_head(tmp_path)(*inputs, torch.randn(1, 768, 16, 16)) for _ in range(2))
    assert all(torch.equal(*pair) for pair in zip(first[:3], second[:3], strict=True))
    torch.testing.assert_close(first.classes, head(*inputs, torch.zeros(1, 768, 16, 16)).classes, atol=0.02, rtol=0)


def test_a_missing_folder_of_scans_is_refused(tmp_path):
    with pytest.raises(mvhoi.InputError, match="is not a folder"):
        train_perception("full", tmp_path / "run", QUICK | {"scans": tmp_path / "gone"})
    assert not (tmp_path / "run").exists()
