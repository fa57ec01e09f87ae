import numpy as np
import pytest
import torch
from raycast_footage import EVEN_LIGHT, Generated
from scipy.spatial.transform import Rotation

from mvhoi.data.assortment import varied_model
from mvhoi.models.mdop.adapters import LightAdapter
from mvhoi.models.mdop.config import PRESETS
from mvhoi.models.mdop.framing import chosen_photos
from mvhoi.models.mdop.model import Mdop, Prediction
from mvhoi.priors.mdop.steering import poses_of, steered
from mvhoi.priors.states import DISTANCE


@pytest.mark.parametrize("count", range(1, 9))
@torch.no_grad()
def test_any_number_of_photos_in_any_order_gives_one_anchor(count):
    torch.manual_seed(count)
    mdop, photos, azimuths = Mdop(PRESETS["tiny"]), torch.rand(2, count, 3, 56, 56), torch.rand(count) * 6
    state, latent = torch.rand(2, 3, 56, 56), torch.randn(2, 128)
    found = mdop(state, mdop.references(photos, azimuths), latent)
    reordered = mdop(state, mdop.references(photos.flip(1), azimuths.flip(0)), latent)
    torch.testing.assert_close(found.rgb, reordered.rgb)
    torch.testing.assert_close(found.weights, reordered.weights.flip(1))
    torch.testing.assert_close(found.weights.sum(1), torch.ones(2))
    assert found.weights.shape == (2, count)


@pytest.mark.parametrize("seed", range(6))
def test_true_coordinates_give_the_true_pose_whatever_was_expected(seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.random(rng=rng)
    layer, points = Generated(varied_model(rng, range(6))).draw(rotation.as_matrix(), DISTANCE, EVEN_LIGHT, 126)
    alpha, coordinates = (torch.from_numpy(each).movedim(-1, 0)[None] for each in (40 * layer[..., 3:] - 20, points))
    expected = Rotation.from_rotvec((0.2, -0.3, 0.1)) * rotation
    found = poses_of(Prediction(None, None, alpha, coordinates), expected.as_matrix()[None])[0]
    assert np.degrees((Rotation.from_matrix(found) * rotation.inv()).magnitude()) < 2


@torch.no_grad()
def test_a_latent_is_kept_only_while_it_leads_where_it_should():
    adapter, latents = LightAdapter(), torch.randn(3, 128)
    read, needed = np.full((3, 3), 0.2), np.full((3, 3), 0.2) + np.array([[0.02], [0.2], [0]])
    found = steered(adapter, latents, read, needed, np.array([False, False, True]))
    assert torch.equal(found[0], latents[0])
    torch.testing.assert_close(found[1:], adapter.latent_for(torch.tensor(needed[1:]).float()))


def test_of_many_photos_the_most_spread_side_views_are_chosen():
    azimuths, elevations = [5, 0, 45, 50, 90, 135, 180, 225, 270, 315, 0], [0] * 10 + [90]
    assert chosen_photos(np.radians(np.c_[azimuths, elevations])).tolist() == [1, 2, 4, 5, 6, 7, 8, 9]
