import numpy as np
import pytest
from scipy.spatial import KDTree

from mvhoi.vision.hand import curled
from mvhoi.vision.meshes import vertex_normals
from mvhoi.vision.rotations import along_rays
from mvhoi.vision.skinning import KNUCKLE, hand_model, nudged, size_of

FIST = curled(np.full(4, 0.7), 0.05, np.zeros(4))


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_skin_follows_the_bones_and_faces_outwards_on_either_hand(mirror):
    frame = np.diag([2, 2, 2 * mirror, 1.0])
    (vertices, faces), tips = hand_model().mesh(frame, FIST), hand_model().skeleton(frame, FIST)[0][4::4]
    assert KDTree(vertices).query(tips)[0].max() < 2 * 0.008
    assert vertex_normals(vertices, faces)[vertices[:, 0].argmax(), 0] > 0.8


def test_a_nudge_turns_and_grows_a_hand_about_its_knuckle():
    moved = nudged(np.eye(4), np.array([0.3, -0.2, 0.5]), np.array([0.01, 0, 0]), np.log(1.5))
    before, after = (hand_model().skeleton(frame, FIST)[0][KNUCKLE] for frame in (np.eye(4), moved))
    np.testing.assert_allclose(after - before, (0.01, 0, 0), atol=1e-9)
    np.testing.assert_allclose(moved[:3, :3] @ moved[:3, :3].T, size_of(moved) ** 2 * np.eye(3), atol=1e-9)


def test_a_camera_that_turns_to_a_point_has_it_straight_ahead():
    point = np.array([0.3, -0.2, -1])
    np.testing.assert_allclose(along_rays(point, point), (0, 0, -np.linalg.norm(point)), atol=1e-9)
    assert np.linalg.det(along_rays(np.eye(3), point)) == pytest.approx(1)
