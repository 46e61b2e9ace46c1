import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli import main
from bayesieve.sklearn import SelectionRegressor


def noise(n, p=10, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)), rng.normal(size=n)


@pytest.mark.parametrize(
    ("n", "covariates", "cap"), [(3, 0, 1), (12, 0, 2), (35, 0, 4), (35, 6, 3), (300, 0, 7)]
)
def test_the_default_prior_leaves_half_of_the_degrees_of_freedom(n, covariates, cap):
    W = noise(n, covariates, seed=1)[0] if covariates else None
    model = bs.Linear(*noise(n), interactions=True, covariates=W)
    assert model.sizes[-1] == cap
    assert f"max_size={cap}" in repr(model)


def test_there_is_no_cap_where_none_is_needed_or_asked_for():
    assert bs.Linear(*noise(35)).prior.max_size is None
    assert bs.Linear(*noise(35, 4), interactions=True).prior.max_size is None
    assert bs.Linear(*noise(35), interactions=True, prior=bs.Uniform()).sizes[-1] == 10


def test_the_cap_follows_new_data():
    X, y = noise(12)
    assert bs.Linear(*noise(35), interactions=True).replace(X=X, y=y).sizes[-1] == 2


@pytest.mark.parametrize("g", [None, "n"])
def test_pure_noise_selects_next_to_nothing(g):
    models = (bs.Linear(*noise(35, seed=seed), interactions=True, g=g) for seed in range(10))
    posts = [bs.exact(model, progressbar=False) for model in models]
    assert np.mean([len(post.select()) for post in posts]) < 1  # without a cap, 9 of the 10
    assert all(post.select(fdr=0.1).empty for post in posts)


def test_mass_at_the_default_cap_is_a_warning(tmp_path):
    X, y = noise(35)
    y = 0.1 * y + X[:, :4].sum(axis=1)
    with pytest.warns(bs.BayesieveWarning, match="stops at subsets of size 4"):
        post = bs.exact(bs.Linear(X, y, interactions=True), progressbar=False)
    assert "stops at" in post.warnings[0]
    assert not bs.exact(post.model.replace(prior=post.model.prior), progressbar=False).warnings
    post.save(tmp_path / "post.nc")
    with pytest.warns(bs.BayesieveWarning, match="stops at"):
        assert bs.load(tmp_path / "post.nc").model.prior == post.model.prior


def test_the_estimator_and_the_command_line_share_the_default(tmp_path, capsys):
    X, y = noise(35)
    assert SelectionRegressor(interactions=True).fit(X, y).posterior_.model.sizes[-1] == 4
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    words = ["fit", str(tmp_path / "data.csv"), "--response", "y", "--interactions"]
    main([*words, "--output", str(tmp_path / "out")])
    assert "max_size=4" in capsys.readouterr().out
