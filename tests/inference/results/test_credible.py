from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.inference.results.credible import credible_sets


def twins(rng, n, blocks, width, noise):
    shared = np.repeat(rng.normal(size=(n, blocks)), width, axis=1)
    return shared + noise * rng.normal(size=shared.shape)


def model_of(X):
    return bs.Linear(X, np.arange(len(X)))


def sets_of(model, subsets, weights, coverage=0.95, min_correlation=0.5):
    return credible_sets(model, np.array(subsets), np.array(weights), coverage, min_correlation)


MODEL = model_of(twins(np.random.default_rng(0), 200, 3, 5, 0.1))


def test_five_twins_at_one_fifth_are_one_finding():
    found = sets_of(MODEL, [[j, 7] for j in range(5)], [0.2] * 5)
    assert [set(columns) for columns in found["columns"]] == [{7}, {0, 1, 2, 3, 4}]
    assert found["probability"].tolist() == pytest.approx([1, 1])


def test_twins_that_enter_together_are_not_counted_twice():
    assert sets_of(MODEL, [[0, 1], [-1, -1]], [0.6, 0.4]).empty


def test_unrelated_columns_are_no_finding_unless_allowed():
    assert sets_of(MODEL, [[0], [5]], [0.5, 0.5]).empty
    assert sets_of(MODEL, [[0], [5]], [0.5, 0.5], min_correlation=0)["size"].tolist() == [2]


def test_two_findings_among_correlated_columns_stay_apart():
    first, second = {0: 0.6, 1: 0.2, 2: 0.2}, {3: 0.55, 4: 0.45}
    subsets = [[a, b] for a in first for b in second]
    found = sets_of(MODEL, subsets, [first[a] * second[b] for a, b in subsets])
    assert sorted(map(sorted, found["columns"])) == [[0, 1, 2], [3, 4]]


def test_two_columns_that_are_mostly_in_together_are_two_findings():
    subsets, weights = [[0, 1], [0, -1], [1, -1]], [0.8, 0.1, 0.1]
    assert sets_of(MODEL, subsets, weights).empty
    assert sorted(sets_of(MODEL, subsets, weights, coverage=0.9)["columns"]) == [(0,), (1,)]


@pytest.mark.parametrize("pip", [0.6, 0.85, 0.92])
def test_a_probable_column_takes_no_member_from_another_finding(pip):
    subsets = [[first, twin] for first in (0, -1) for twin in (1, 2, 3, 4)]
    found = sets_of(MODEL, subsets, [pip / 4] * 4 + [(1 - pip) / 4] * 4)
    assert list(map(set, found["columns"])) == [{1, 2, 3, 4}]


@pytest.mark.parametrize("weights", [[0.1, 0.81, 0.09], [0.4, 0.3, 0.3]])
def test_columns_that_stand_in_for_each_other_may_overlap(weights):
    assert sets_of(MODEL, [[0, 1], [0, -1], [1, -1]], weights)["size"].tolist() == [2]


@pytest.mark.parametrize("subsets", [[[-1]], np.empty((1, 0), int)])
def test_the_empty_model_gives_an_empty_table(subsets):
    found = sets_of(MODEL, subsets, [1.0])
    assert found.empty
    assert list(found) == ["columns", "size", "probability", "min_correlation"]


@given(st.integers(0, 10**6), st.floats(0.3, 0.99), st.floats(0, 0.9))
def test_sets_are_disjoint_pure_covering_and_minimal(seed, coverage, least):
    rng = np.random.default_rng(seed)
    X = twins(rng, 30, 3, 4, 0.5) * rng.choice([-1, 1], 12)
    subsets = np.where(rng.random((8, 3)) < 0.9, rng.integers(4, size=(8, 3)) + np.r_[0, 4, 8], -1)
    weights = rng.dirichlet(np.ones(8))
    found = sets_of(model_of(X), subsets, weights, coverage, least)

    def mass(columns):
        return weights @ np.isin(subsets, list(columns)).any(axis=1)

    assert found["columns"].explode().is_unique
    for columns, probability in zip(found["columns"], found["probability"], strict=True):
        assert probability == pytest.approx(mass(columns))
        assert probability >= coverage - 1e-9
        assert all(mass(set(columns) - {column}) < coverage for column in columns)
        for a, b in combinations(columns, 2):
            assert mass([a]) + mass([b]) - mass([a, b]) <= 0.5
        assert np.abs(np.corrcoef(X.T))[np.ix_(columns, columns)].min() >= least - 1e-9
    assert {j for j in range(12) if mass([j]) >= coverage} <= set(found["columns"].explode())


def test_finds_five_blocks_among_twenty_thousand_columns():
    rng = np.random.default_rng(0)
    signals = rng.integers(10, size=(16_000, 5)) + 10 * np.arange(5)
    noise = rng.integers(790, size=(16_000, 25)) + 50 + 790 * np.arange(25)
    model = model_of(twins(rng, 100, 2_000, 10, 0.3))
    found = sets_of(model, np.hstack([signals, noise]), np.full(16_000, 1 / 16_000))
    assert sorted(map(sorted, found["columns"])) == np.arange(50).reshape(5, 10).tolist()


@pytest.mark.parametrize("engine", ["exact", "sample"])
def test_either_engine_reads_near_twins_as_one_finding(engine):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(twins(rng, 80, 2, 5, 0.01), columns=list("abcdevwxyz"))
    y = X[list("abcde")].mean(axis=1) + rng.normal(size=80)
    model = bs.Linear(X, y, prior=bs.Bernoulli(0.01))
    seed = {"random_seed": 0, "cores": 1} if engine == "sample" else {}
    post = getattr(bs, engine)(model, progressbar=False, **seed)
    assert post.select().empty
    assert [set(columns) for columns in post.credible_sets()["columns"]] == [set("abcde")]


@pytest.mark.parametrize("bad", [{"coverage": 95}, {"min_correlation": -1}, {"coverage": 1}])
def test_bad_levels_are_refused(bad):
    with pytest.raises(bs.InputError, match=next(iter(bad))):
        sets_of(MODEL, [[0]], [1.0], **bad)


def from_the_prior(repeats, fitted_pi=0.15):
    """Per data set: the lists' and the sets' errors, as observed and as stated."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(repeats):
        X = twins(rng, 60, 3, 4, 0.25)
        truth = np.flatnonzero(rng.random(12) < 0.15)
        basis = np.linalg.qr((X - X.mean(axis=0))[:, truth])[0]  # the g-prior, with g = n
        y = basis @ rng.normal(0, np.sqrt(60), len(truth)) + rng.normal(size=60)
        post = bs.exact(bs.Linear(X, y, prior=bs.Bernoulli(fitted_pi), g="n"), progressbar=False)
        chosen, sets = post.select(fdr=0.1), post.credible_sets()
        rows.append(
            {
                "lists": len(chosen) > 0,
                "false": (~chosen.index.isin(truth)).sum() / max(len(chosen), 1),
                "stated_false": (1 - chosen).sum() / max(len(chosen), 1),
                "sets": len(sets),
                "missed": sum(not np.isin(c, truth).any() for c in sets["columns"]),
                "stated_missed": (1 - sets["probability"]).sum(),
            }
        )
    return pd.DataFrame(rows)


def excess(runs, name):
    """Observed less stated errors, in standard errors."""
    gap = runs[name] - runs[f"stated_{name}"]
    return gap.mean() / gap.sem()


@pytest.mark.slow
def test_false_discoveries_and_coverage_are_as_stated():
    runs = from_the_prior(4_000)
    total = runs.sum()
    for name, count, limit in (("false", "lists", 0.1), ("missed", "sets", 0.05)):
        observed, stated = total[name] / total[count], total[f"stated_{name}"] / total[count]
        print(f"{total[count]:.0f} {count}: {name} {observed:.4f}, stated {stated:.4f}")
        assert total[count] > 1_000
        assert stated <= limit
        assert abs(excess(runs, name)) < 3.5


@pytest.mark.slow
def test_that_check_fails_under_a_wrong_prior():
    runs = from_the_prior(1_000, fitted_pi=0.8)
    assert excess(runs, "false") > 3.5
    assert excess(runs, "missed") > 3.5
