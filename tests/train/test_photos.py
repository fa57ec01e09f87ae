import pytest
from runs import curve

from mvhoi.models.photos.parts import load_network
from mvhoi.train.photos.command import train_photos


@pytest.mark.parametrize("network", ["matte", "form"])
def test_it_learns_and_writes_weights_that_load(tmp_path, network):
    train_photos(network, tmp_path, {"steps": 4, "batch": 2, "fresh": 1, "examples": 1, "warmup": 0})
    losses = curve(tmp_path, "loss")
    assert min(losses[1:]) < losses[0]
    assert all(value.isfinite().all() for value in load_network(network, tmp_path).parameters())
