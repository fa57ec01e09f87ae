import numpy as np
import pytest
import torch
from runs import curve

import mvhoi
from mvhoi.models.perception.network import load_head
from mvhoi.train.perception.command import train_perception

QUICK = {"steps": 8, "batch": 2, "examples": 2, "warmup": 0}


def test_it_learns_keeps_its_examples_and_writes_weights_that_load(tmp_path):
    train_perception("full", tmp_path, QUICK)
    losses = curve(tmp_path, "loss")
    assert np.mean(losses[-2:]) < 0.8 * losses[0]
    assert len(list(tmp_path.glob("examples/*/0/*.safetensors"))) == 2
    head = load_head(tmp_path)
    assert head.enter[1][1].running_var.ne(1).any()
    assert all(torch.isfinite(value).all() for value in head.state_dict().values())


def test_a_missing_folder_of_scans_is_refused(tmp_path):
    with pytest.raises(mvhoi.InputError, match="is not a folder"):
        train_perception("full", tmp_path / "run", QUICK | {"scans": tmp_path / "gone"})
    assert not (tmp_path / "run").exists()
