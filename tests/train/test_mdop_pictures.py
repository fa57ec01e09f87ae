"""The pictures that MDOP's trainer draws on its device."""

import numpy as np
import pytest
import torch
from raycast_footage import EVEN_LIGHT, Generated
from scipy.spatial.transform import Rotation

from mvhoi.data.assortment import varied_model
from mvhoi.data.studio.wares import shop_model
from mvhoi.models.mdop.config import PRESETS
from mvhoi.models.motion.loading import light_encoder
from mvhoi.priors.states import DISTANCE
from mvhoi.train.mdop.filming import filmed, photographed, true_anchors
from mvhoi.train.mdop.motions import chained
from mvhoi.train.mdop.raster import Objects
from mvhoi.train.mdop.shapes import packed, sketch_shape, ware_shape
from mvhoi.vision.image import resize


def objects_of(shapes):
    return Objects.of(packed(shapes), torch.arange(len(shapes)), torch.eye(3).expand(len(shapes), 3, 3))


@pytest.fixture(scope="module")
def sketches():
    return [varied_model(np.random.default_rng(seed), range(3)) for seed in range(4)]


def test_a_batch_of_triangles_looks_as_the_ray_caster_draws_each(sketches):
    rotations = Rotation.random(4, rng=0).as_matrix()
    found = true_anchors(objects_of([*map(sketch_shape, sketches)]), torch.tensor(rotations).float(), 64)
    for model, rotation, ours in zip(sketches, rotations, found.movedim(1, -1).numpy(), strict=True):
        layer, points = (resize(it, 64) for it in Generated(model).draw(rotation, DISTANCE, EVEN_LIGHT, 128))
        inside = layer[..., 3] == 1
        assert np.abs(ours[..., 3] - layer[..., 3]).sum() < 0.04 * inside.sum()
        assert np.abs(ours[..., :3] - layer[..., :3])[inside].mean() < 0.04
        assert np.median(np.abs(ours[..., 4:] - points)[inside]) < 0.01


def test_a_photo_of_a_ware_is_cropped_tightly():
    shapes = [ware_shape(shop_model(np.random.default_rng(seed))) for seed in range(3)]
    photos = photographed(objects_of(shapes), torch.eye(3).expand(3, 1, 3, 3), PRESETS["tiny"])
    for ink in photos[:, 0].amin(1) < 0.97:
        assert 48 <= max(np.ptp(ink.nonzero().numpy(), axis=0)) <= 53


def test_the_shipped_encoder_finds_the_true_turn_and_flow_in_the_footage(sketches):
    torch.manual_seed(0)
    rotvecs, encoder = np.tile((0.1, 0.35, -0.2), (4, 1, 1)), light_encoder("cpu")
    poses = torch.tensor(chained(Rotation.identity(4), rotvecs, 1)).float()
    footage = filmed(objects_of([*map(sketch_shape, sketches)]), poses, torch.zeros(4, 1, 5), for_dismo=False)
    match = encoder.matched(*(encoder.features(crops) for crops in footage.crops.unbind(1)))
    np.testing.assert_allclose(encoder.turn_of(match.latent).mean(0), rotvecs[0, 0], atol=0.12)
    places, seen = footage.flow[:, 0].split(2, -1)
    assert seen.sum() > 300
    assert (match.places - places)[seen[..., 0] > 0].norm(dim=1).median() < 0.06
