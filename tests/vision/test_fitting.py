from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import FACES, GeneralisedCylinder
from mvhoi.vision.fitting.solver import Fit, solve
from mvhoi.vision.fitting.terms import DIRECTIONS, Matches, OnSurface, Points, Silhouettes, up_axes
from mvhoi.vision.raster import rasterise
from mvhoi.vision.rotations import rotvec_between


def some_poses(rng, count):
    rotations = Rotation.from_rotvec(rng.normal(0, 0.4, (count, 3))).as_matrix()
    return Poses(rotations, rng.uniform(90, 110, (count, 2)), rng.uniform(40, 50, count), np.full(count, 0.15))


def problem():
    """A true fit, and the terms that it satisfies exactly."""
    rng = np.random.default_rng(0)
    poses, cylinder = some_poses(rng, 4), GeneralisedCylinder.plain(0.7, 1, 0.4, 0.5)
    keypoints = (cylinder.vertices[:, None] * (1, 0.83, 1))[rng.choice(np.arange(48, 380), 30), 0]
    seen = poses.project(keypoints)
    points = Points(np.zeros(30, int), seen[0, :, :2])
    point, picture = np.tile(np.arange(30), 3), np.repeat([1, 2, 3], 30)
    reach = (poses.project(cylinder.vertices)[..., :2] @ DIRECTIONS.T).max(1)
    terms = {
        "silhouettes": Silhouettes(reach, np.ones(4), np.ones(reach.shape), np.inf, np.inf),
        "matches": Matches(points, point, picture, seen[picture, point, :2], np.tile(np.eye(2), (90, 1, 1))),
        "surface": OnSurface(points, 0.05),
        "up": up_axes(np.arange(4), poses.rotation[:, :, 1], np.full((4, 3), 0.1)),
    }
    return Fit(poses, cylinder, seen[0, :, 2]), terms


@given(st.integers(0, 1000))
def test_lifting_undoes_projecting(seed):
    rng = np.random.default_rng(seed)
    poses, points = some_poses(rng, 3), rng.uniform(-1, 1, (3, 5, 3))
    seen = poses.project(points)
    np.testing.assert_allclose(poses.lift(seen[..., :2], seen[..., 2]), points, atol=1e-9)


@pytest.mark.parametrize("name", ["silhouettes", "matches", "surface", "up"])
def test_jacobians_equal_finite_differences(name):
    fit, terms = problem()
    unknowns = fit.first_depth + len(fit.depths)
    step = np.random.default_rng(1).normal(0, 1e-6, unknowns)
    step[cylinders.ROTVEC] *= name != "up"  # That term takes the cylinder's own rotation as fixed.
    residuals = replace(terms[name](fit), tolerance=np.inf)
    expected = (terms[name](fit.changed(step)).values - residuals.values).ravel()
    found = sum((block * step[columns][..., None, :]).sum(-1) for columns, block in residuals.jacobians()).ravel()
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_the_solver_recovers_poses_despite_wrong_matches():
    truth, terms = problem()
    rng = np.random.default_rng(2)
    terms["matches"].pixel[::8] += rng.normal(0, 25, (12, 2))
    step = rng.normal(0, 0.06, truth.first_depth + 30)
    step[: cylinders.COUNT + 1] = 0
    fit, _ = solve(
        truth.changed(step), [terms[name] for name in ("silhouettes", "matches", "surface")], range(cylinders.COUNT), 30
    )
    assert np.degrees(np.abs(rotvec_between(fit.poses.rotation, truth.poses.rotation))).max() < 0.3


def test_the_raster_shows_the_near_surface_at_the_right_pixels():
    pose, cylinder = some_poses(np.random.default_rng(3), 1), GeneralisedCylinder.plain(0.7, 1, 0.4, 0.3)
    raster = rasterise(cylinder.vertices, FACES, pose, (200, 200))
    points = raster.interpolate(cylinder.vertices)[raster.covered].astype(float)
    np.testing.assert_allclose(pose.project(points)[0, :, :2], np.argwhere(raster.covered)[:, ::-1], atol=1e-3)
    assert (cylinder.normal(points) @ pose.rotation[0, 2] > 0).mean() > 0.98
