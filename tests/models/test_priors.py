from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from simulate import log_base

import bayesieve as bs

P = 5
COLUMNS = pd.Index(list("abcde"))
SUBSETS = [subset for size in range(P + 1) for subset in combinations(range(P), size)]
PADDED = np.array([[*subset, *[-1] * (P - len(subset))] for subset in SUBSETS])

caps = st.none() | st.integers(1, P + 2)
chances, shapes = st.floats(1e-6, 1 - 1e-6), st.floats(0.01, 100)
priors = st.one_of(
    st.builds(bs.FixedSize, st.integers(1, P)),
    st.builds(bs.Uniform, caps),
    st.builds(bs.Bernoulli, chances | st.lists(chances, min_size=P, max_size=P), caps),
    st.builds(bs.BetaBinomial, shapes, shapes, caps),
)


def weight(prior, subset):
    size = len(subset)
    if isinstance(prior, bs.FixedSize):
        return size == prior.size
    if size > (prior.max_size or P):
        return 0
    if isinstance(prior, bs.Bernoulli):
        return np.where(np.isin(range(P), subset), prior.pi, 1 - prior.pi).prod()
    if isinstance(prior, bs.BetaBinomial):
        return stats.betabinom.pmf(size, P, prior.a, prior.b) / special.comb(P, size)
    return 1


def brute_force(prior, largest=P):
    weights = np.array([weight(prior, s) * (len(s) <= largest) for s in SUBSETS], float)
    return weights / weights.sum()


@given(priors)
def test_probabilities_match_brute_force(prior):
    found = np.exp([log_base(prior.bind(COLUMNS), subset) for subset in PADDED])
    np.testing.assert_allclose(found, brute_force(prior), rtol=1e-8)


@pytest.mark.parametrize(
    "prior",
    [
        bs.FixedSize(2),
        bs.Uniform(2),
        bs.Bernoulli(0.3),
        bs.Bernoulli([0.2, 0.3, 0.5, 0.6, 0.8]),
        bs.BetaBinomial(1, 2, max_size=4),
    ],
    ids=repr,
)
def test_draws_follow_the_prior_up_to_the_largest_size(prior):
    rng, bound, want = np.random.default_rng(0), prior.bind(COLUMNS), brute_force(prior, 3)
    counts = Counter(tuple(bound.draw(rng, 3)) for _ in range(3_000))
    found = np.array([counts[subset] for subset in SUBSETS])
    assert found[want > 0].sum() == 3_000
    assert stats.chisquare(found[want > 0], 3_000 * want[want > 0]).pvalue > 1e-3


@pytest.mark.parametrize(("p", "expected"), [(1, 0.5), (6, 3), (20_000, 5)])
def test_the_default_expects_five_columns_or_half(p, expected):
    model = bs.Linear(np.random.default_rng(0).normal(size=(5, p)), np.arange(5))
    sizes = np.arange(p + 1)
    log_counts = -np.log(p + 1) - special.betaln(sizes + 1, p - sizes + 1)
    assert np.exp(model.subset_prior.by_size + log_counts) @ sizes == pytest.approx(expected)


def test_probabilities_per_column_are_matched_by_name():
    pi = {"z": 0.9, "e": 0.5, "d": 0.4, "c": 0.3, "b": 0.2, "a": 0.1}
    for given_as in (pi, pd.Series(pi)):
        odds = bs.Bernoulli(given_as).bind(COLUMNS).by_column
        assert special.expit(odds) == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bs.FixedSize(0), "size"),
        (lambda: bs.FixedSize(2.5), "size"),
        (lambda: bs.Uniform(-1), "max_size"),
        (lambda: bs.Bernoulli(1), "between 0 and 1"),
        (lambda: bs.Bernoulli([0.5, np.nan]), "between 0 and 1"),
        (lambda: bs.Bernoulli("half"), "between 0 and 1"),
        (lambda: bs.Bernoulli([0.5] * 4).bind(COLUMNS), "4 probabilities"),
        (lambda: bs.Bernoulli(dict.fromkeys("abcd", 0.5)).bind(COLUMNS), "columns 'e'"),
        (lambda: bs.Bernoulli(pd.Series(0.5, list("abcdee"))).bind(COLUMNS), "6 probabilities"),
        (lambda: bs.BetaBinomial(0, 1), "a must"),
        (lambda: bs.BetaBinomial.expecting(5, of=5), "below"),
    ],
)
def test_bad_priors_are_refused(build, message):
    with pytest.raises(bs.InputError, match=message):
        build()
