"""Empirical Bayes says when it has changed much on little evidence."""

import networkx as nx
import numpy as np
import pytest

import bayesieve as bs


def test_a_large_shift_for_a_small_gain_gives_a_warning():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 40))
    X, y = np.column_stack([a, b, b + 1e-3 * rng.normal(size=40)]), a + b + rng.normal(size=40)
    model = bs.Linear(
        X, y, prior=bs.FixedSize(2), knowledge=bs.MRF(nx.Graph([(0, 1)])), knowledge_rule="best"
    )
    with pytest.warns(bs.BayesieveWarning, match="gains only"):
        post = bs.exact(model)
    # One of two equally good subsets, of three, gets all or none of the prior.
    assert post.knowledge["gain"].item() == pytest.approx(np.log(1.5), abs=0.02)
