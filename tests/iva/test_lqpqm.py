import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from sklearn_cbss.iva import solve_lqpqm

from ..scenes import complex_normal

CASES = [
    "plain",
    "v=0",
    "tiny v",
    "z=0",
    "v=0, z=0",
    "singular",
    "orthogonal v",
    "repeated",
    "real",
]


def cost(q, U, v, z):
    return np.vdot(q, q).real - np.log(np.vdot(q + v, U @ (q + v)).real + z)


def problem(case, d, rng):
    root = complex_normal(rng, d, max(1, d - 2) if case == "singular" else d)
    U, v, z = root @ root.conj().T * 10 ** rng.uniform(-2, 1), complex_normal(rng, d), rng.uniform()
    if case == "orthogonal v":
        top = np.linalg.eigh(U)[1][:, -1]
        v = 0.1 * (v - top * np.vdot(top, v))
    if case == "real":
        U, v = U.real, v.real
    U = 3 * np.eye(d) if case == "repeated" else U
    scale = 0 if "v=0" in case else 1e-9 if case in ("tiny v", "repeated") else 1
    return U, scale * v, 0 if "z=0" in case else z


@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize("case", CASES)
def test_matches_a_multistart_optimiser(case, d):
    rng = np.random.default_rng(d)
    for _ in range(3):
        U, v, z = problem(case, d, rng)
        starts = rng.standard_normal((6, 2 * d))
        best = min(
            minimize(lambda x, *data: cost(x[:d] + 1j * x[d:], *data), start, (U, v, z)).fun
            for start in starts
        )
        assert best - 1e-5 < cost(solve_lqpqm(U, v, z), U, v, z) < best + 1e-9


def test_a_batch_equals_its_problems_at_any_scale():
    rng = np.random.default_rng(0)
    problems = [problem(case, 3, rng) for case in CASES[:8]]
    U, v, z = (np.reshape(part, (2, 4, *np.shape(part[0]))) for part in zip(*problems))
    batch = solve_lqpqm(1e-20 * U, v, 1e-20 * z).reshape(8, 3)
    for q, single in zip(batch, problems):
        assert_allclose(cost(q, *single), cost(solve_lqpqm(*single), *single), atol=1e-9)


@pytest.mark.parametrize(
    ("U", "v", "z", "message"),
    [
        (np.eye(2), np.ones(3), 1, "Expected U"),
        (-np.eye(2), np.ones(2), 1, "semi-definite"),
        ([[1, 1], [0, 1]], np.ones(2), 1, "Hermitian"),
        (np.eye(2), np.ones(2), -1, "negative"),
        (np.eye(2), [np.nan, 0], 1, "NaN"),
    ],
)
def test_bad_problems_are_refused(U, v, z, message):
    with pytest.raises(ValueError, match=message):
        solve_lqpqm(U, v, z)
