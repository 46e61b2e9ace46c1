"""The conditional estimates of a run that is checked again and again."""

import itertools

import numpy as np
import pytest

import bayesieve as bs
from bayesieve.inference.kernels.types import NONE
from bayesieve.inference.sampling import clusters, conditional, tables
from bayesieve.inference.sampling.chain import concatenate
from bayesieve.inference.sampling.target import to_target

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 600))
    model = bs.Linear(X, X[:, 0] + 0.4 * X[:, 1] + rng.normal(size=80), g="n")
    return to_target(model), bs.sample(model, 1300, chains=2, random_seed=0).draws


def first(draws, count):
    return draws.take(np.arange(len(draws.g)).reshape(2, -1)[:, :count].ravel())


def test_earlier_checks_save_work_and_change_no_result(wide, monkeypatch):
    (target, draws), estimator, followed = wide, conditional.Estimator(), []
    fresh = conditional.Estimator().diagnosis(target, draws, 2)
    for count in (300, 620, 500, 1000):
        estimator.diagnosis(target, first(draws, count), 2)
    right = conditional._series
    monkeypatch.setattr(conditional, "_series", lambda *a: followed.append(a[-1].size) or right(*a))
    again = estimator.diagnosis(target, draws, 2)
    assert sum(followed) == 2 * 300
    np.testing.assert_array_equal([again.pip, again.mcse], [fresh.pip, fresh.mcse])


def test_other_draws_are_not_taken_for_the_earlier_ones(wide):
    (target, draws), estimator = wide, conditional.Estimator()
    estimator.diagnosis(target, first(draws, 500), 2)
    thinned = draws.take(slice(1, None, 2))
    fresh = conditional.Estimator().diagnosis(target, thinned, 2)
    np.testing.assert_array_equal(estimator.diagnosis(target, thinned, 2).pip, fresh.pip)


@pytest.mark.parametrize("late", [10, 500])
def test_a_column_that_turns_up_late_is_followed_in_every_draw(late):
    """Two columns matter only together, and the other draws are of a model without them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 600))
    X[:, 599] = X[:, 598] + 0.1 * X[:, 599]
    y = 10 * (X[:, 598] - X[:, 599]) + rng.normal(size=80) / 2
    model, options = bs.Linear(X, y, g=1e4), {"chains": 1, "random_seed": 0}
    early = bs.sample(bs.Linear(X[:, :598], y, g=1e4), 1000, **options).draws
    visit = bs.sample(model, 500, **options).draws.take(slice(late))
    draws = concatenate([early.take(slice(500)), visit, early.take(slice(500 + late, None))])
    found = conditional.Estimator().diagnosis(to_target(model), draws, 1)
    assert found.pip[599] == pytest.approx(late / 1000, abs=0.003) and found.r_hat[599] > 1.005


@pytest.mark.parametrize("tabled", [True, False])
def test_a_column_exactly_orthogonal_to_y_is_not_taken_for_a_constant(tabled, monkeypatch):
    """As in a balanced design with whole responses."""
    if not tabled:
        monkeypatch.setattr(tables, "_can_table", lambda target: False)
    X = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    model = bs.Linear(X, np.array([3.0, 5, 4, 4, 6, 2, 3, 5, 9, 7, 8, 8, 7, 9, 10, 6]))
    post, exact = bs.sample(model, random_seed=1), bs.exact(model)
    assert exact.pip[1] == pytest.approx(0.0525, abs=1e-4)
    assert post.mcse.max() < 0.005 and ((post.pip - exact.pip).abs() < 4.5 * post.mcse).all()


def test_clusters_that_take_each_others_place_are_merged():
    rng = np.random.default_rng(0)
    subsets = np.column_stack([rng.choice([0, 1, 3], 500), rng.choice([4, NONE], 500)])
    found = clusters.merged(np.array([0, 0, NONE, 3, 4, 4]), subsets)
    assert found.tolist() == [0, 0, NONE, 0, 4, 4]
