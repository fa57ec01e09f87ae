import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.spatial.transform import Rotation

from mvhoi.core.errors import InputError
from mvhoi.core.types import Cutout
from mvhoi.data.products import make_model, photograph
from mvhoi.models.motion.loading import load_encoder
from mvhoi.models.motion.runtime import load_reader
from mvhoi.models.weights import MOTION_FILE, SHIPPED
from mvhoi.priors.mdop.drive import read_drive

CPU = torch.device("cpu")
BOX = make_model(np.random.default_rng(0), "box")


def seen(azimuth, roll=0):
    photo = photograph(BOX, azimuth, 10, roll, size=96)
    return Cutout(photo[..., :3], photo[..., 3] > 127)


def test_the_shipped_encoder_reads_a_relative_rotation_and_the_up_axis():
    encoder = load_encoder(CPU)
    orientations, rotvecs, _ = encoder.reader().read(
        encoder.crops([seen(10), seen(35), seen(10, 20)]), np.array([[0, 1]])
    )
    np.testing.assert_allclose(np.degrees(rotvecs[0]), (0, -25, -4), atol=6)
    np.testing.assert_allclose(orientations.up[2, :2], (-np.sin(0.35), np.cos(0.35)), atol=0.08)


@pytest.mark.parametrize(("frames", "latents"), [(1, 0), (2, 1), (5, 1), (6, 2), (38, 10)])
def test_a_drive_has_a_latent_for_every_four_frames_and_follows_the_rotation(frames, latents):
    drive = read_drive(encoder := load_encoder(CPU), encoder.reader(), (seen(5 * frame) for frame in range(frames)))
    assert (drive.latents.shape, len(drive.course)) == ((latents, 128), 4 * latents + 1)
    tilt = Rotation.from_euler("x", 10, degrees=True)
    true = tilt * Rotation.from_euler("y", -5 * (frames - 1), degrees=True) * tilt.inv()
    assert np.degrees((Rotation.from_matrix(drive.course[-1]) * true.inv()).magnitude()) < 15


def test_a_stride_that_turns_too_far_for_one_latent_gets_two():
    encoder = load_encoder(CPU)
    drive = read_drive(encoder, load_reader("cpu"), map(seen, (0, 3, 6, 9, 12, 31, 50, 69, 88)))
    assert list(drive.halves) == [1]
    np.testing.assert_allclose(encoder.turn_of(drive.halves[1])[:, 1].rad2deg(), -38, atol=10)


def test_weights_that_do_not_fit_are_refused_by_name_and_shape(tmp_path):
    save_file(load_file(SHIPPED / MOTION_FILE) | {"turn.bias": torch.zeros(4)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=r"turn.bias is \(4,\) and should be \(3,\)"):
        load_encoder(CPU, tmp_path / "other.safetensors")


def test_loop_closure_stops_the_rotations_from_drifting():
    can, encoder = make_model(np.random.default_rng(1), "can"), load_encoder(CPU)
    # Out slowly and back fast, which the encoder underestimates, so that every lap adds to the error.
    photos = [photograph(can, azimuth, 10, size=96) for azimuth in (*range(0, 48, 3), *range(48, 0, -12))]
    lap = [Cutout(photo[..., :3], photo[..., 3] > 127) for photo in photos]
    drive = read_drive(encoder, load_reader("cpu"), lap * 6 + lap[:1])
    assert np.degrees(Rotation.from_matrix(drive.course[120]).magnitude()) < 8
