"""Shared stems and powers by squaring, against one least-squares fit for each subset."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import bayesieve as bs
from bayesieve.inference.enumeration.evidence import schur
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.shards import Enumeration, run_shards


@pytest.mark.parametrize("n", [30, 31])
@pytest.mark.parametrize("cells", [200, 700, 2**17])
def test_blocks_of_any_length_give_the_literal_posterior(monkeypatch, n, cells):
    monkeypatch.setattr(schur, "_CELLS_PER_STEP", 0)
    monkeypatch.setattr(schur, "_HEADS_PER_STEM", 0)
    rng, p, g = np.random.default_rng(n), 13, 20.0
    X = rng.standard_normal((n, p))
    X[:, 7], X[:, 11] = -2 * X[:, 1], X[:, 0] + X[:, 4]
    X -= X.mean(axis=0)
    y = X[:, 1] + X[:, 9] / 2 + rng.standard_normal(n)
    y -= y.mean()
    held, logs = [], []
    for size in range(6):
        for subset in combinations(range(p), size):
            fit, _, rank, _ = np.linalg.lstsq(X[:, subset], y)
            left = np.sum((y - X[:, subset] @ fit) ** 2) / (y @ y)
            if rank == size:
                held.append(np.isin(np.arange(p), subset))
                logs.append(((n - 1 - size) * np.log1p(g) - (n - 1) * np.log1p(g * left)) / 2)

    model = bs.Linear(X, y, prior=bs.Uniform(5), g=g)
    layout = Layout(block_cells=cells, cube_share=0)
    enumeration = Enumeration.of(model, layout, None)
    assert enumeration.plan[2].repeats is not None
    (tally,), _ = run_shards(enumeration, range(enumeration.shards))
    pip = tally.by_column[0] / tally.by_size.sum()
    np.testing.assert_allclose(pip, softmax(logs) @ np.array(held), atol=1e-10)
    total = logsumexp(logs) + model.subset_prior.by_size[0]
    assert tally.log_mass[0] == pytest.approx(total, abs=1e-9)
