import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from mvhoi.data.products import make_model, photograph
from mvhoi.errors import InputError
from mvhoi.motion import load_motion_encoder, object_crop, read_motion
from mvhoi.weights import MOTION_ENCODER

CPU = torch.device("cpu")


def test_the_shipped_encoder_reads_a_turn_and_a_lean():
    model = make_model(np.random.default_rng(0), "box")
    photos = [photograph(model, azimuth, 0, roll) for azimuth, roll in ((10, 0), (35, 0), (10, 20))]
    crops = np.stack([object_crop(photo[..., :3], photo[..., 3] > 127, 400) for photo in photos])
    stances, turns = read_motion(load_motion_encoder(CPU), crops, np.array([[0, 1]]))
    np.testing.assert_allclose(np.degrees(turns[0]), (0, -25, 0), atol=6)
    np.testing.assert_allclose(stances.up[2, :2], (-np.sin(0.35), np.cos(0.35)), atol=0.08)


def test_weights_that_do_not_fit_are_refused_by_name_and_shape(tmp_path):
    save_file(load_file(MOTION_ENCODER) | {"turn.bias": torch.zeros(4)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=r"turn.bias is \(4,\) and should be \(3,\)"):
        load_motion_encoder(CPU, tmp_path / "other.safetensors")
    torch.save({}, tmp_path / "pickled.pt")
    with pytest.raises(InputError, match="safetensors"):
        load_motion_encoder(CPU, tmp_path / "pickled.pt")
