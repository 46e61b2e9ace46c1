"""`bs.compare` checks a run of any size, and only like against like."""

from dataclasses import replace

import numpy as np
import pytest
from simulate import GRAPH, PATHWAYS, problem

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


def wide(family, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3000))
    X[:, 1:4] = X[:, :1] + 0.1 * rng.normal(size=(150, 3))
    y = X[:, 0] + X[:, 9] + rng.normal(size=150)
    y = y if family == "gaussian" else y > 0
    return bs.Model(X, y, np.arange(150) % 3, family=family, **options)


@pytest.mark.parametrize("family", ["gaussian", "probit"])
@pytest.mark.quick("gaussian")
def test_one_result_is_checked_at_full_size(family):
    post = bs.sample(wide(family), 1000, 200, random_seed=0)
    table = bs.compare(post)
    assert list(table.columns) == ["mcmc", "exact", "mcse", "z"] and len(table) > 3
    assert table["z"].abs().max() < 4.5 and table["mcse"].max() < 0.02
    best = post.top_models(1).iloc[0]
    assert table.index[0] == best["columns"] and table["mcmc"].iloc[0] == best["probability"]
    assert bs.plots.comparison(table)

    # The same draws, passed off as those of a prior that favours the leading twin.
    other = post.model.replace(
        prior=bs.Bernoulli(np.where(np.arange(3000) == post.pip[:4].idxmax(), 0.01, 0.001))
    )
    assert bs.compare(replace(post, model=other))["z"].abs().max() > 4.5


def test_the_exact_weights_are_those_of_a_whole_enumeration():
    X, y, _ = problem()
    model = bs.Linear(X, y, interactions=True, knowledge=bs.MRF(GRAPH, strength=0.7))
    table = bs.compare(bs.sample(model, 500, random_seed=0))
    whole = bs.exact(model).top_models(64)
    right = np.array(
        [dict(zip(whole["columns"], whole["probability"], strict=True))[s] for s in table.index]
    )
    np.testing.assert_allclose(table["exact"] / table["exact"].sum(), right / right.sum(), 1e-4)


def test_where_no_subset_recurs_it_says_so():
    post = bs.sample(wide("gaussian", prior=bs.FixedSize(12)), 200, 100, random_seed=0)
    with pytest.warns(bs.BayesieveWarning, match="No subset recurs.*12 leading columns alone"):
        table = bs.compare(post)
    assert set(table.index) == set(post.pip.nlargest(12).index) and table["z"].abs().max() < 4.5


X, Y, GROUPS = problem()
BASE = {"X": X, "y": Y, "groups": GROUPS, "knowledge": bs.MRF(GRAPH, strength=0.3)}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"X": X.assign(a=X["a"] ** 2)}, "X or covariates"),
        ({"y": Y[::-1]}, "response"),
        ({"X": X[:20], "y": Y[:20], "groups": GROUPS[:20]}, "rows"),
        ({"prior": bs.BetaBinomial(1, 4)}, "prior"),
        ({"prior": bs.Bernoulli(np.linspace(0.1, 0.6, 6))}, "prior"),
        ({"g": 30}, "'g'"),
        ({"covariates": np.arange(30.0)}, "covariates"),
        ({"groups": GROUPS // 2}, "groups"),
        ({"groups": None}, "groups"),
        ({"variance_prior": (5, 5)}, "groups"),
        ({"knowledge": None}, "knowledge"),
        ({"knowledge": bs.PathwayCount(PATHWAYS, name="MRF")}, "knowledge"),
        ({"y": Y > 0, "family": "logit", "prior": bs.FixedSize(1)}, "family"),
    ],
)
def test_results_of_other_data_or_priors_are_refused(change, named):
    post = bs.sample(bs.Model(**BASE), 20, 0, random_seed=0)
    with pytest.raises(bs.InputError, match=f"differ in their.*{named}"):
        bs.compare(post, bs.exact(bs.Model(**BASE | change), precision=0.05))


def test_rows_and_columns_may_come_in_another_order():
    post = bs.sample(bs.Model(**BASE), 1000, random_seed=0)
    turned = BASE | {"X": X.iloc[::-1, ::-1], "y": Y[::-1], "groups": GROUPS[::-1]}
    assert bs.compare(post, bs.exact(bs.Model(**turned)))["z"].abs().max() < 4


def test_a_run_that_never_moved_is_not_compared_with_itself():
    post = bs.sample(bs.Linear(X, Y, prior=bs.FixedSize(2)), 500, random_seed=0)
    best = X.columns.get_indexer(post.top_models(1)["columns"][0])
    draws = replace(post.draws, subset=np.tile(best, (2000, 1)))
    stuck = replace(post, draws=draws, explanations=best[None])
    assert bs.compare(stuck)["z"].max() > 10


def test_random_effects_beyond_the_enumerator_are_named():
    X, y, _ = problem(n=120, binary=True)
    post = bs.sample(bs.ProbitMixed(X, y, np.arange(120) % 40), 300, 100, random_seed=0)
    with pytest.raises(bs.InputError, match=r"no exact check.*40 random effects.*30\.$"):
        bs.compare(post)
