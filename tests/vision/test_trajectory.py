import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mvhoi.vision.fitting.trajectory import solve_trajectory


@given(st.integers(1, 6), st.integers(1, 4), st.integers(0, 99))
def test_a_linear_problem_gets_the_dense_least_squares_answer(count, size, seed):
    rng = np.random.default_rng(seed)
    design, wanted = rng.normal(0, 9, (count, 7, size)), rng.normal(0, 9, (count, 1, 7))
    stiffness = rng.uniform(0, 9, (count - 1, size))
    found, _ = solve_trajectory(
        np.zeros((count, size)), lambda states: [states @ design.mT - wanted], np.full(size, 9.0), stiffness
    )
    rows = np.einsum("kl,krd->krld", np.eye(count), design).reshape(-1, count * size)
    springs = stiffness.reshape(-1, 1) * np.kron(np.diff(np.eye(count), axis=0), np.eye(size))
    exact = np.linalg.lstsq(np.vstack([rows, springs]), np.r_[wanted.ravel(), np.zeros(len(springs))])[0]
    np.testing.assert_allclose(found.ravel(), exact, atol=1e-3)


def test_limits_hold():
    found, _ = solve_trajectory(np.zeros((2, 1)), lambda states: [100 * (states - 5)], np.ones(1), limits=(-1, 2))
    np.testing.assert_allclose(found, 2)
